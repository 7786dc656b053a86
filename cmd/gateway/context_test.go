//go:build unix

package main

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestEachStdioBridgeHasAChildOfItsOwn(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "stdio", mcptest.Options{})
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s, isolation: session}}", up.Config))
	g.Await(t, "claude mcp add .* --header \"Mcp-Gateway-Context: ")
	c := mcptest.Client{Modern: true}.Connect(t)
	state := func(p piped, id, arguments string) string {
		answer := p.ask(c.Encode(id, "tools/call", `{"name":"up__state","arguments":`+arguments+`}`), `"id":`+id)
		return mcptest.TextAt(answer, "result", "content", "0", "text")
	}
	first, second := startBridge(t, nil, "--url", g.URL), startBridge(t, nil, "--url", g.URL)
	state(first, "1", `{"set":"first"}`)
	state(second, "1", `{"set":"second"}`)
	if got := state(first, "2", "{}") + "," + state(second, "2", "{}"); got != "first,second" {
		t.Errorf("the bridges' states: %s", got)
	}
}
