package gateway_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

const aliceWithEmail = "auth: {api_keys: [{subject: alice, key: alice-key, email: alice@example.com}]}\n"

// auditLines returns the lines that a query picks, the newest first.
func (r *rig) auditLines(query string) []audit.Line {
	r.t.Helper()
	var trail api.Audit
	check(r.t, json.Unmarshal([]byte(r.trail(query)), &trail))
	return trail.Lines
}

func (r *rig) lastAuditLine() audit.Line {
	r.t.Helper()
	lines := r.auditLines("limit=1")
	if len(lines) == 0 {
		r.t.Fatal("the audit trail is empty")
	}
	return lines[0]
}

type madeBy struct{ Email, Client, Version string }

func makerOf(l audit.Line) madeBy { return madeBy{l.Email, l.Client, l.ClientVersion} }

// initializeAs gives a legacy client a new session.
func initializeAs(c *client, clientInfo, capabilities string) {
	c.Session = ""
	params := `{"protocolVersion":"2025-11-25","capabilities":` + capabilities + `,"clientInfo":` + clientInfo + `}`
	c.Session = c.Request("initialize", params).Header.Get("Mcp-Session-Id")
}

func TestACallsLineNamesTheProgramAndTheEmail(t *testing.T) {
	t.Parallel()
	r := start(t, aliceWithEmail+"mcp_servers: {up: {%s}}", mcptest.Start(t, "http", options{}).Config)
	for _, test := range []struct{ clientInfo, name, version string }{
		{`{"name":"claude-code","version":"2.1.358"}`, "claude-code", "2.1.358"},
		{`{"name":"é \"\n"}`, "é \"\n", ""},
		{
			`{"name":"x` + strings.Repeat("é", 5000) + `","version":"` + strings.Repeat("1", 5000) + `"}`,
			"x" + strings.Repeat("é", 31), strings.Repeat("1", 32),
		},
		{`{"name":7,"version":"1"}`, "agent/3", ""},
		{`null`, "agent/3", ""},
	} {
		want := madeBy{"alice@example.com", test.name, test.version}
		legacy, modern := r.as("alice", false), r.as("alice", true)
		legacy.Header.Set("User-Agent", "agent/3")
		modern.Header.Set("User-Agent", "agent/3")
		modern.Request("tools/call", `{"name":"up__read","_meta":{"io.modelcontextprotocol/clientInfo":`+test.clientInfo+`}}`)
		equal(t, "a modern client's line", makerOf(r.lastAuditLine()), want)

		initializeAs(legacy, test.clientInfo, `{"experimental":{"a":{}}}`)
		r.restart()
		legacy.URL = r.url
		for _, tool := range []string{"up__read", "up__unknown"} {
			legacy.Call(tool, "{}")
			equal(t, "a legacy client's line for "+tool+", after a restart", makerOf(r.lastAuditLine()), want)
		}
	}
}

func TestEveryReplicaKnowsALegacyClientsProgram(t *testing.T) {
	t.Parallel()
	all := startCluster(t, aliceWithEmail+"mcp_servers: {up: {%s}}", mcptest.Start(t, "http", options{Modern: true}).Config)
	c := all.connect(client{Header: bearer("alice-key")})
	initializeAs(c, `{"name":"codex","version":"0.177"}`, "{}")
	for range all.rigs {
		c.Call("up__read", "{}")
	}
	mcptest.Eventually(t, "three lines", func() bool { return len(all.rigs[0].auditLines("event=call")) == 3 })
	for _, line := range all.rigs[0].auditLines("event=call") {
		equal(t, "the line", makerOf(line), madeBy{"alice@example.com", "codex", "0.177"})
	}
}

// The first release declares all that follows a token's 27th byte to upstreams, as the client's capabilities.
func TestTheProgramInASessionIDIsNoCapability(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	c := start(t, aliceWithEmail+"secret_keys: %s\nmcp_servers: {up: {%s}}", fixtureKey, up.Config).as("alice", false)
	sealer, err := seal.New([]string{fixtureKey})
	check(t, err)
	for capabilities, want := range map[string]string{`{}`: "", `{"experimental":{"a":{}}}`: `{"experimental":{"a":{}}}`} {
		initializeAs(c, `{"name":"codex","version":"1"}`, capabilities)
		payload, _, err := sealer.Open(c.Session, "session/1", "3:key:alice")
		check(t, err)
		equal(t, "what the release reads", strings.Trim(string(payload[27:]), " \t\r\n"), want)

		c.Call("up__read", "{}")
		handshakes := up.Received("initialize")
		equal(t, "what the upstream is told", at(handshakes[len(handshakes)-1].Body, "params", "capabilities"), capabilities)
	}
}
