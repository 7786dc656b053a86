//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// piped is a client that has only a child's pipes.
type piped struct {
	*mcptest.Program
	t  *testing.T
	in io.WriteCloser
}

func startBridge(t *testing.T, env []string, args ...string) piped {
	cmd := exec.CommandContext(context.Background(), binary, append([]string{"stdio"}, args...)...)
	cmd.Env = env
	in, _ := cmd.StdinPipe()
	return piped{mcptest.Launch(t, cmd), t, in}
}

// ask sends a line, and returns the first line so far that has the text.
func (p piped) ask(line, text string) string {
	p.t.Helper()
	fmt.Fprintln(p.in, line)
	return p.Await(p.t, `(?m)^(.*`+regexp.QuoteMeta(text)+`.*)\n`)
}

func TestTheStdioBridgeCarriesBothEras(t *testing.T) {
	t.Parallel()
	for _, modern := range []bool{false, true} {
		up := mcptest.Start(t, "http", mcptest.Options{Tools: []string{mcptest.Tool("read"), mcptest.Tool("ask"), mcptest.Tool("change"),
			`{"name":"echo","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`}})
		g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s}}", up.Config))
		p, c := startBridge(t, nil, "--url", g.URL), mcptest.Client{Modern: modern, Session: "unused", Capabilities: `{"elicitation":{}}`}.Connect(t)
		call := func(id, tool, arguments string) string {
			return c.Encode(id, "tools/call", `{"name":"up__`+tool+`","arguments":`+arguments+`}`)
		}
		if modern {
			p.ask(c.Encode("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`), "acknowledged")
		} else {
			p.ask(c.Encode("1", "initialize", `{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}}`), "serverInfo")
			fmt.Fprintln(p.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		}
		if got := p.ask(call("9007199254740993", "echo", `{"region":"é","n":1.10}`), `"id":9007199254740993`); !strings.Contains(got, `\"n\":1.10`) {
			t.Errorf("the echo: %s", got)
		}
		p.ask("not JSON", "-32700")
		question := p.ask(call("3", "ask", `{"ask":[{"method":"elicitation/create","params":{"message":"Name?"}}]}`), "Name?")
		if !modern {
			p.ask(`{"jsonrpc":"2.0","id":`+mcptest.At(question, "id")+`,"result":{"action":"decline"}}`, `\"decline\"`)
		}
		before := len(up.Received("tools/call"))
		fmt.Fprintln(p.in, call("4", "read", `{"sleepMs":600000}`))
		mcptest.Eventually(t, "the slow call", func() bool { return len(up.Received("tools/call")) > before })
		fmt.Fprintln(p.in, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":4}}`)
		mcptest.Eventually(t, "its cancellation", func() bool { return len(up.Received("notifications/cancelled")) > 0 })
		p.ask(call("5", "change", `{"add":`+mcptest.Tool("more")+`}`), "list_changed")

		// Another gateway at the address has other keys, and knows no session of the first.
		_ = g.Cmd.Process.Kill()
		<-g.Done
		mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s}}", up.Config), "MCP_GATEWAY_LISTEN="+strings.Split(g.URL, "/")[2])
		fmt.Fprintln(p.in, call("6", "read", `{"tag":"after","sleepMs":50}`))
		_ = p.in.Close()
		if <-p.Done; !p.Cmd.ProcessState.Success() || !strings.Contains(p.Output(), `"after"`) || strings.Contains(p.Output(), `"id":4,`) {
			t.Errorf("%v:\n%s", p.Cmd.ProcessState, p.Output())
		}
	}
}

func TestTheStdioBridgeNeverBorrowsTheAdminToken(t *testing.T) {
	t.Parallel()
	g := mcptest.Serve(t, binary, configFile(t, "auth: {api_keys: [{subject: a, key: a-key}]}"))
	const hello = `{"jsonrpc":"2.0","id":7,"method":"initialize","params":{}}`
	if got := startBridge(t, mcptest.GatewayEnv(g.Config)).ask(hello, `"id":7`); !strings.Contains(got, "MCP_GATEWAY_TOKEN") {
		t.Errorf("with no token: %s", got)
	}
	startBridge(t, append(mcptest.GatewayEnv(g.Config), "MCP_GATEWAY_TOKEN=a-key")).ask(hello, "serverInfo")
}

func TestTheDoctorReportsOnEachServerAndView(t *testing.T) {
	t.Parallel()
	odd := mcptest.Start(t, "stdio", mcptest.Options{Tools: []string{mcptest.Tool("a.b"), `{"name":"list","inputSchema":{"type":"array"}}`,
		`{"name":"bare","inputSchema":{"type":"object","properties":{"a":{"type":"array"}}}}`}})
	config := configFile(t, `views: {small: {search: true}}
mcp_servers:
  many: {%s}
  odd: {%s, trust: untrusted, lazy: true}
  hanging: {command: sleep, args: [600], connect_timeout: 3}`, mcptest.Start(t, "http", mcptest.Options{Modern: true, Tools: mcptest.ManyTools(130)}).Config, odd.Config)
	expect(t, mcptest.GatewayEnv(config), words("check --connect"), 1, "waiting for hanging", "connect_timeout", "modern (2026-07-28)", "a.b as odd__a_b",
		"list is withheld", "needs approval: a.b, bare", "Cursor (40), VS Code (128):", "schemas: portable", "fits all", "1 server did not connect")
}
