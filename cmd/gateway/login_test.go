//go:build unix

package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestANewKeysEntryAdmitsThatKey(t *testing.T) {
	t.Parallel()
	entry := expect(t, nil, []string{"key", "new", "zoë $HOME", "--group", "eng"}, 0, "key_sha256")
	g := mcptest.Serve(t, binary, configFile(t, "%s\nrules: [{who: 'group:eng', action: allow}]\nmcp_servers: {up: {%s}}", entry, mcptest.Start(t, "http", mcptest.Options{}).Config))
	expect(t, mcptest.GatewayEnv(g.Config), words("tools --token "+regexp.MustCompile(`mcpgw_\w+`).FindString(entry)), 0, "up__echo")
	expect(t, nil, words("key new mcp-gateway"), 2, "reserved")
}

func TestLoginFinishesInTheBrowserOrByPasting(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{})
	mcptest.NewProvider(t, mcptest.Habits{}).Protect(up, "")
	env := mcptest.GatewayEnv(mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s, auth: oauth}}", up.Config)).Config)
	for _, stopAt := range []string{"", "/oauth/callback"} {
		cmd := exec.CommandContext(t.Context(), binary, "login", "up")
		cmd.Env = env
		stdin, _ := cmd.StdinPipe()
		login, b := mcptest.Launch(t, cmd), mcptest.NewBrowser(t, "")
		b.StopAt = stopAt
		fmt.Fprintln(stdin, b.Open(login.Await(t, `(http\S+)\n`)).Header.Get("Location"))
		login.Await(t, "Logged in to up")
		expect(t, env, words(`call up__read {"tag":"ran"}`), 0, "ran")
		expect(t, env, words("logout up"), 0)
		expect(t, env, words("call up__read"), 1, "gateway login up")
	}
}
