package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

type captured struct{ Error, Arguments, Result string }

func capturedIn(l audit.Line) captured { return captured{l.Error, l.Arguments, l.Result} }

func TestEachLevelOfCaptureAddsToTheOneBefore(t *testing.T) {
	t.Parallel()
	const (
		good      = `{"content":[{"type":"text","text":"done"}],"n":9007199254740993}`
		toolError = `{"content":[{"type":"text","text":"disk full"},{"type":"text","text":"try later"}],"isError":true}`
		structure = `{"content":[],"structuredContent":{"why":"locked"},"isError":true}`
		rpcError  = `{"error":{"code":-32602,"message":"no such row","data":{"row":7}}}`
	)
	up := mcptest.Start(t, "http", options{})
	r := front(t, up)
	c := r.connect(client{})
	c.Call("up__read", "{}")
	equal(t, "by default", capturedIn(r.lastAuditLine()), captured{})
	handshakes := len(up.Received("initialize"))
	for level, name := range []string{"none", "errors", "arguments", "all"} {
		check(t, r.reload("mcp_servers: {up: {%s, capture: %s}}", up.Config, name))
		for _, want := range []captured{
			{"", `{"result":` + good + `}`, good},
			{"disk full\ntry later", `{"result":` + toolError + `}`, toolError},
			{`{"why":"locked"}`, `{"result":` + structure + `}`, structure},
			{`no such row (code -32602) {"row":7}`, rpcError, ""},
		} {
			c.Call("up__raw", want.Arguments)
			for _, beyond := range []*string{&want.Error, &want.Arguments, &want.Result}[level:] {
				*beyond = ""
			}
			equal(t, "capture: "+name, capturedIn(r.lastAuditLine()), want)
		}
	}
	equal(t, "handshakes after the reloads", len(up.Received("initialize")), handshakes)
}

func TestCaptureHoldsWhatTheGatewayToldTheCaller(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, twoUsers+"mcp_servers: {up: {%s, capture: all}, other: {%[1]s}}", up.Config)
	c := r.as("alice", true)
	told := c.Call("up__write", `{"then":"drop"}`)
	equal(t, "the failure", told.Reason(), "outcome_unknown")
	equal(t, "its line", capturedIn(r.lastAuditLine()), captured{Error: told.Text(), Arguments: `{"then":"drop"}`})

	c.Call("other__write", `{"then":"drop"}`)
	equal(t, "another server's line", capturedIn(r.lastAuditLine()), captured{})
	_, others := r.api(http.MethodGet, "audit?subject=alice", "bob-key")
	lacks(t, "another user's trail", others, "drop")

	asked := r.connect(client{Modern: true, Header: bearer("alice-key"), Capabilities: elicits})
	contains(t, "a round of input", asked.Call("up__ask", asking(form)).Body, "requestState")
	equal(t, "its result", r.lastAuditLine().Result, "")
}

// escapeAll spells every character as a JSON escape.
func escapeAll(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&out, `\u%04X`, unit)
	}
	return out.String()
}

func TestCaptureRemovesSecretsBeforeItCuts(t *testing.T) {
	t.Parallel()
	const serverSecret, forwarded = "s3cr3t/of/the/server", "the-callers-own-token"
	up := mcptest.Start(t, "http", options{})
	r := start(t, twoUsers+`mcp_servers:
  up:
    {%s, capture: all, headers: {Authorization: "Bearer %s", X-Token: "4815162342"},
     forward_headers: [X-Upstream-Token], identity_header: [{name: X-Who, value_from: jwt}]}`, up.Config, serverSecret)
	header := bearer("alice-key")
	header.Set("X-Upstream-Token", "Bearer "+forwarded)
	c := r.connect(client{Modern: true, Header: header})
	c.Call("up__read", "{}")
	assertion := up.Received("tools/call")[0].Header.Get("X-Who")

	for _, secret := range []string{serverSecret, forwarded, assertion, "alice-key"} {
		for _, test := range []struct{ sent, want string }{
			{quote(secret), `"[redacted]"`},
			{`"` + escapeAll(secret) + `"`, `"[redacted]"`},
			{`{"` + escapeAll(secret) + `": [1, null]}`, `{"[redacted]":[1,null]}`},
			{quote(`\q` + escapeAll("😀"+secret)), `"\\q😀[redacted]"`},
			{quote(quote(escapeAll(secret))), `"\"[redacted]\""`},
			{quote(strings.ReplaceAll(secret, "/", `\/`)), `"[redacted]"`},
			{`4815162342`, `"[redacted]"`},
			{`"C:\\new\\u12"`, `"C:\\new\\u12"`},
		} {
			c.Call("up__raw", `{"result":{"content":[],"structuredContent":{"v":`+test.sent+`},"isError":true}}`)
			line := r.lastAuditLine()
			contains(t, "the arguments", line.Arguments, `{"v":`+test.want+`}`)
			contains(t, "the result", line.Result, `{"v":`+test.want+`}`)
			equal(t, "the error has a secret removed", strings.Contains(line.Error, "[redacted]"), strings.Contains(test.want, "[redacted]"))
		}
	}

	// Wherever the cut falls, it is inside a secret or a character.
	for shift := range 14 {
		text := quote(strings.Repeat("x", shift) + strings.Repeat("€alice-key", 1000))
		told := c.Call("up__raw", `{"result":{"content":[{"type":"text","text":`+text+`}],"isError":true}}`)
		equal(t, "what the client gets", quote(told.Text()), text)
		line := r.lastAuditLine()
		for _, field := range []struct {
			text  string
			limit int
		}{{line.Error, 1024}, {line.Arguments, 4096}, {line.Result, 4096}} {
			lacks(t, "a cut text", field.text, "€a", string(utf8.RuneError))
			if size := len(field.text); size > field.limit || size < field.limit-3 || !strings.HasSuffix(field.text, "…[cut]") {
				t.Errorf("a text with a limit of %d has %d bytes: %s", field.limit, size, field.text)
			}
		}
	}
}
