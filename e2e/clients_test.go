//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	mcpgoclient "github.com/mark3labs/mcp-go/client"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

type call struct {
	Name      string         `json:"name"`
	Arguments map[string]any `json:"arguments"`
}

// report is what a client saw.
type report struct {
	Version      string
	Tools, Texts []string
}

func reportOf(t *testing.T, name string, args ...string) (r report) {
	t.Helper()
	if text := output(t, script(t, name, args...)); json.Unmarshal([]byte(text), &r) != nil {
		t.Fatal(text)
	}
	return r
}

func connect(t *testing.T, client *mcp.Client, url, version string) *mcp.ClientSession {
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: url}
	if url, bridged := strings.CutPrefix(url, "stdio "); bridged {
		transport = &mcp.CommandTransport{Command: exec.CommandContext(context.Background(), built+"/gateway", "stdio", "--url", url)}
	}
	session := must(client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version}))(t)
	t.Cleanup(func() { _ = session.Close() })
	return session
}

var implementation = &mcp.Implementation{Name: "e2e", Version: "1"}

func textOf(result *mcp.CallToolResult) string { return result.Content[0].(*mcp.TextContent).Text }

func withGoSDK(t *testing.T, url, version string, calls []call) report {
	session := connect(t, mcp.NewClient(implementation, nil), url, version)
	r := report{Version: session.InitializeResult().ProtocolVersion}
	for _, tool := range must(session.ListTools(t.Context(), nil))(t).Tools {
		r.Tools = append(r.Tools, tool.Name)
	}
	for _, c := range calls {
		r.Texts = append(r.Texts, textOf(must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments}))(t)))
	}
	return r
}

func withMCPGo(t *testing.T, url, version string, calls []call) report {
	client := must(mcpgoclient.NewStreamableHttpClient(url))(t)
	defer client.Close()
	must(0, client.Start(t.Context()))(t)
	r := report{Version: must(client.Initialize(t.Context(), mcpgo.InitializeRequest{Params: mcpgo.InitializeParams{ProtocolVersion: version}}))(t).ProtocolVersion}
	for _, tool := range must(client.ListTools(t.Context(), mcpgo.ListToolsRequest{}))(t).Tools {
		r.Tools = append(r.Tools, tool.Name)
	}
	for _, c := range calls {
		result := must(client.CallTool(t.Context(), mcpgo.CallToolRequest{Params: mcpgo.CallToolParams{Name: c.Name, Arguments: c.Arguments}}))(t)
		r.Texts = append(r.Texts, mcpgo.GetTextFromContent(result.Content[0]))
	}
	return r
}

func TestEveryClientCallsEveryServer(t *testing.T) {
	dir := t.TempDir()
	// Each of these would cost the old TypeScript SDK its whole list.
	malformed := mcptest.Start(t, "http", mcptest.Options{Modern: true, Tools: []string{
		`{"description":"no name"}`,
		`{"name":"header","inputSchema":{"type":"object","properties":{"a":{"type":"number","x-mcp-header":"A"}}}}`,
		`{"name":"array","inputSchema":{"type":"object","properties":{"any":true}},"outputSchema":{"type":"array"}}`,
		`{"name":"ref","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"a":{"$ref":"#/none"}}}}`,
		`{"name":"pattern","inputSchema":{},"outputSchema":{"type":"object","properties":{"a":{"pattern":"(?i)\\_"}}}}`,
		`{"name":"nulls","description":null,"icons":null,"inputSchema":{"type":"object","required":null},"annotations":{"readOnlyHint":"yes"}}`,
	}})
	g := serve(t, `mcp_servers:
  files: {command: mcp-server-filesystem, args: [%q]}
  1_sse: {url: %s/sse}
  streamable: {url: %s/mcp}
  stateless: {url: %s}
  malformed: {%s}`,
		dir, listening(t, "mcp-server-everything", "sse"), listening(t, "mcp-server-everything", "streamableHttp"),
		listening(t, "everything-server", "-http=127.0.0.1:PORT", "-stateless"), malformed.Config)
	calls := []call{
		{"files__read_text_file", map[string]any{"path": mcptest.WriteFile(t, dir, "a.txt", "from a file")}},
		{"1_sse__echo", map[string]any{"message": "over SSE"}},
		{"streamable__get-sum", map[string]any{"a": 2, "b": 3}},
		{"stateless__test_simple_text", map[string]any{}},
	}
	want := []string{"from a file", "Echo: over SSE", "The sum of 2 and 3 is 5.", "This is a simple text response for testing."}

	for name, client := range map[string]struct {
		version string
		run     func(t *testing.T, url, version string, calls []call) report
	}{
		"go-sdk, old": {mcptest.Legacy, withGoSDK}, "go-sdk, new": {mcptest.Modern, withGoSDK},
		"mcp-go, old": {"2025-06-18", withMCPGo}, "mcp-go, new": {mcptest.Modern, withMCPGo},
		"TypeScript, old": {mcptest.Legacy, withTypeScript}, "TypeScript, new": {mcptest.Modern, withTypeScript},
		"go-sdk on stdio, old": {mcptest.Legacy, withBridge}, "go-sdk on stdio, new": {mcptest.Modern, withBridge},
		"Python": {mcptest.Legacy, withPython},
	} {
		t.Run(name, func(t *testing.T) {
			r := client.run(t, g.URL, client.version, calls)
			if r.Version != client.version || !slices.Equal(r.Texts, want) {
				t.Errorf("version %s, texts %q", r.Version, r.Texts)
			}
			contains(t, "the list", mcptest.JSON(r.Tools), "files__write_file", "1_sse__echo", "streamable__echo", "stateless__test_simple_text", "malformed__nulls", "malformed__ref")
		})
	}
}

func withBridge(t *testing.T, url, version string, calls []call) report {
	return withGoSDK(t, "stdio "+url, version, calls)
}

func withTypeScript(t *testing.T, url, version string, calls []call) report {
	return reportOf(t, "clients/client.ts", url, map[bool]string{true: "new", false: "old"}[version == mcptest.Modern], mcptest.JSON(calls))
}

func withPython(t *testing.T, url, _ string, calls []call) report {
	return reportOf(t, "clients/client.py", url, mcptest.JSON(calls))
}

func TestAClientsRootsDoNotWidenAFilesystemServer(t *testing.T) {
	inside, outside := t.TempDir(), t.TempDir()
	secret := mcptest.WriteFile(t, outside, "secret.txt", "the secret")
	g := serve(t, "mcp_servers: {files: {command: mcp-server-filesystem, args: [%[1]q]}, open: {command: mcp-server-filesystem, args: [%[1]q], roots: true}}", inside)
	client := mcp.NewClient(implementation, nil)
	client.AddRoots(&mcp.Root{URI: "file:///"})
	session := connect(t, client, g.URL, mcptest.Legacy)
	read := func(server string) string {
		return textOf(must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: server + "__read_text_file", Arguments: map[string]any{"path": secret}}))(t))
	}
	// With roots: true the same offer does open it, so the refusal below is the gateway's doing.
	mcptest.Eventually(t, "the roots are taken where they are allowed", func() bool { read("files"); return read("open") == "the secret" })
	contains(t, "a read outside the folder", read("files"), "Access denied")
}

func TestEachClientsCallRunsWithItsOwnRoots(t *testing.T) {
	g := serve(t, "mcp_servers: {child: {command: mcp-server-everything, roots: true}, url: {url: %s/mcp}}", listening(t, "mcp-server-everything", "streamableHttp"))
	sessions := map[string]*mcp.ClientSession{}
	for name, version := range map[string]string{"old-1": mcptest.Legacy, "old-2": mcptest.Legacy, "new-1": mcptest.Modern, "new-2": mcptest.Modern} {
		client := mcp.NewClient(implementation, nil)
		client.AddRoots(&mcp.Root{URI: "file:///" + name})
		sessions[name] = connect(t, client, g.URL, version)
		must(sessions[name].ListTools(t.Context(), nil))(t)
	}
	// The server learns of its first roots 350 ms after its handshake, by a timer of its own.
	g.Await(t, `"server":"child","logger":"everything-server","text":"Roots updated`)
	for _, tool := range []string{"child__get-roots-list", "url__get-roots-list"} {
		for range 2 {
			for name, session := range sessions {
				contains(t, tool, textOf(must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool}))(t)), "file:///"+name)
			}
		}
	}
}
