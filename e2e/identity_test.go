//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func realProvider(t *testing.T, gateway string) (url string) {
	port := nextPort()
	mcptest.Launch(t, script(t, "servers/provider.ts", port, gateway+"/oauth/callback"))
	awaitPort(t, port)
	return "http://127.0.0.1:" + port
}

func TestTwoUsersSignInAndReachOneUpstreamAsThemselves(t *testing.T) {
	address := "127.0.0.1:" + nextPort()
	corp, accounts := realProvider(t, "http://"+address), realProvider(t, "http://"+address)
	up := mcptest.Start(t, "http", mcptest.Options{})
	verifier := must(oidc.NewProvider(t.Context(), accounts))(t).Verifier(&oidc.Config{ClientID: up.URL})
	holder := func(header http.Header) string {
		if token, err := verifier.Verify(t.Context(), strings.TrimPrefix(header.Get("Authorization"), "Bearer ")); err == nil {
			return token.Subject
		}
		return ""
	}
	up.Intercept(func(w http.ResponseWriter, r *http.Request, _ mcptest.Message) bool {
		switch {
		case r.URL.Path == "/.well-known/oauth-protected-resource/mcp":
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q],"scopes_supported":["mcp"]}`, up.URL, accounts)
		case holder(r.Header) == "":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	g := mcptest.Serve(t, built+"/gateway", mcptest.WriteFile(t, t.TempDir(), "config.yaml", fmt.Sprintf(`startup_wait: 60
public_url: http://%s
auth:
  oidc: [{issuer: %q, scopes: [mcp]}]
  console_login: {issuer: %[2]q, client_id: console, client_secret: console-secret}
mcp_servers: {up: {%s, oauth: {per_user: true}}}`, address, corp, up.Config)), "MCP_GATEWAY_LISTEN="+address)

	clients := map[*mcptest.Client]string{}
	for _, user := range []string{"alice", "bob"} {
		b, sdk := newBrowser(t), mcptest.Launch(t, script(t, "clients/signin.ts", g.URL, nextPort()))
		contains(t, "the sign-in", b.signIn(sdk.Await(t, `open (\S+)\n`), user), "Signed in")
		contains(t, "the SDK's list", sdk.Await(t, `tools (.*)\n`), "up__connect")
		c := mcptest.Client{URL: g.URL, Header: http.Header{"Authorization": {"Bearer " + sdk.Await(t, `token (\S+)\n`)}}}
		link := mcptest.TextAt(c.Connect(t).Call("up__connect", "{}").Body, "result", "_meta", "mcp-gateway/error", "url")
		contains(t, "the last page", b.signIn(link, user+"-upstream"), "up is connected")
		for _, c.Modern = range []bool{false, true} {
			clients[c.Connect(t)] = user + "-upstream"
		}
	}

	const workers, calls = 4, 25
	var load sync.WaitGroup
	for c, account := range clients {
		for range workers {
			load.Go(func() {
				for range calls {
					contains(t, "a call", c.Call("up__write", `{"tag":"`+account+`"}`).Text(), account)
				}
			})
		}
	}
	load.Wait()
	received, owners := up.Received("tools/call"), map[string]string{}
	for _, call := range received {
		account := mcptest.TextAt(call.Body, "params", "arguments", "tag")
		if owner, known := owners[call.Session]; holder(call.Header) != account || (known && owner != account) {
			t.Fatalf("a call of %s came with the token of %s, on a session of %s", account, holder(call.Header), owner)
		}
		owners[call.Session] = account
	}
	if len(received) != len(clients)*workers*calls {
		t.Errorf("the upstream had %d calls", len(received))
	}
}
