//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestARealProviderRenewsRevokesAndForgetsTheGatewaysLogins(t *testing.T) {
	t.Parallel()
	address, port, key := "127.0.0.1:"+nextPort(), nextPort(), mcptest.NewCertificate(t)
	startProvider := func() *mcptest.Program {
		cmd := script(t, "servers/keyed-provider.ts", port, "http://"+address+"/oauth/callback", key.CertFile)
		program := mcptest.Launch(t, cmd)
		awaitPort(t, port)
		return program
	}
	provider := startProvider()

	var expired atomic.Value
	up := mcptest.Start(t, "http", mcptest.Options{Modern: true})
	up.Intercept(func(w http.ResponseWriter, r *http.Request, _ mcptest.Message) bool {
		switch token := r.Header.Get("Authorization"); {
		case r.URL.Path == "/.well-known/oauth-protected-resource/mcp":
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":["http://127.0.0.1:%s"],"scopes_supported":["mcp"]}`, up.URL, port)
		case token == "" || token == expired.Load():
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	config := mcptest.WriteFile(t, t.TempDir(), "config.yaml", fmt.Sprintf(`mcp_servers:
  keyed: {%s, oauth: {client_id: gateway, private_key: %q, key_id: k1}}
  dynamic: {%[1]s, auth: oauth}`, up.Config, key.BothFile))
	g := mcptest.Serve(t, built+"/gateway", config, "MCP_GATEWAY_LISTEN="+address)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), built+"/gateway", args...)
		cmd.Env = append(mcptest.GatewayEnv(config), "MCP_GATEWAY_LISTEN="+address)
		return cmd
	}
	b := newBrowser(t)
	logIn := func(server string) {
		t.Helper()
		login := mcptest.Launch(t, command("login", server))
		if page := b.signIn(login.Await(t, `(http\S+)\n`), "alice"); !strings.Contains(page, "is connected") || strings.Contains(page, "refresh") {
			t.Fatalf("the last page of the login to %s: %s", server, page)
		}
		login.Await(t, `(Logged in)`)
	}

	logIn("keyed")
	c := mcptest.Client{URL: g.URL, Modern: true}.Connect(t)
	contains(t, "a call", c.Call("keyed__read", `{"tag":"ran"}`).Text(), "ran")
	expired.Store(up.Received("tools/call")[0].Header.Get("Authorization"))
	contains(t, "a call that needs a refresh", c.Call("keyed__read", `{"tag":"renewed"}`).Text(), "renewed")
	output(t, command("logout", "keyed"))
	provider.Await(t, `(revoked a grant of private_key_jwt)`)

	// The provider keeps its clients in memory.
	logIn("dynamic")
	must(0, provider.Cmd.Process.Kill())(t)
	<-provider.Done
	provider = startProvider()
	logIn("dynamic")
	output(t, command("logout", "dynamic"))
	provider.Await(t, `(revoked a grant of none)`)
}
