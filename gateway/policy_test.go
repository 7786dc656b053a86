package gateway_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const staff = "auth: {api_keys: [{subject: alice, key: alice-key, groups: [eng]}, {subject: bob, key: bob-key}]}\n"

func (r *rig) as(user string, modern bool) *client {
	return r.connect(client{Modern: modern, Header: bearer(user + "-key")})
}

func TestWhatIsHiddenCannotBeReached(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{Instructions: "for-eng"})
		r := start(t, staff+`rules:
  - {match: up/tools/raw, action: deny}
  - {who: "group:eng", match: "up/*", action: allow}
mcp_servers: {up: {%s}}`, up.Config)
		alice, bob := r.as("alice", p.newClient), r.as("bob", p.newClient)
		requests := map[string]string{
			"tools/call": `{"name":"up__echo"}`, "prompts/get": `{"name":"up__greet"}`, "resources/read": `{"uri":"up+file:///a"}`,
			"completion/complete": `{"ref":{"type":"ref/prompt","name":"up__greet"},"argument":{"name":"a","value":""}}`,
		}
		if !p.newClient {
			requests["resources/subscribe"] = `{"uri":"file:///a"}`
		}
		for method, params := range requests {
			if code := bob.Request(method, params).Code(); code != -32602 && code != -32002 {
				t.Errorf("bob's %s: %d", method, code)
			}
			equal(t, method+" upstream", len(up.Received(method)), 0)
			equal(t, "alice's "+method, alice.Request(method, params).Code(), 0)
		}
		for _, method := range []string{"tools/list", "prompts/list", "resources/list", "resources/templates/list"} {
			lacks(t, "bob's "+method, bob.Request(method, "{}").Body, `"up`)
			contains(t, "alice's "+method, alice.Request(method, "{}").Body, `"up`)
		}
		equal(t, "a denied tool is listed", slices.Contains(alice.Names(), "up__raw"), false)
		equal(t, "a denied tool", alice.Call("up__raw", "{}").Code(), -32602)
		lacks(t, "bob's instructions", r.as("bob", true).Request("server/discover", "{}").Body, "for-eng")
		lacks(t, "bob's subscription", r.as("bob", true).Listen(`{"resourceSubscriptions":["up+file:///a"]}`).Await("notifications/subscriptions/acknowledged"), "file:")

		plain := start(t, staff+"rules: [{who: 'group:eng', action: allow}]\nmcp_servers: {up: {%s, prefix: ''}}", up.Config)
		lacks(t, "bob's subscription, with no prefix", plain.as("bob", true).Listen(`{"resourceSubscriptions":["file:///a"]}`).Await("notifications/subscriptions/acknowledged"), "file:")
	}, "http")
}

func TestConditionsDecideEachCallAndFailClosed(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, staff+`rules:
  - {match: up/tools/write, when: "args.amount > 100", action: deny}
  - {match: up/tools/write, action: allow}
  - {match: up/tools/read, when: "args.owner == caller.subject", action: allow}
  - {match: up/tools/echo, when: "'eng' in caller.groups", action: allow}
  - {match: "up/resources/file:///docs/*", action: allow}
mcp_servers: {up: {%s}}`, up.Config)
	bob := r.as("bob", true)
	equal(t, "bob's tools", bob.Names(), []string{"up__write", "up__read"})
	equal(t, "alice's tools", r.as("alice", false).Names(), []string{"up__write", "up__echo", "up__read"})
	for _, arguments := range []string{`{"amount":101}`, `{"amount":100.5}`, `{"amount":1e400}`, `{"amount":"5000"}`, `{}`, `null`} {
		equal(t, arguments, bob.Call("up__write", arguments).Reason(), "denied")
	}
	for _, arguments := range []string{`{"amount":1,"Amount":5000}`, `{"amount":5000,"amount":1}`, `{"amount":1,"x":{"a":1,"\u0061":2}}`} {
		equal(t, arguments, bob.Call("up__write", arguments).Code(), -32602)
	}
	equal(t, "another's data", bob.Call("up__read", `{"owner":"alice"}`).Reason(), "denied")
	for _, uri := range []string{"file:///docs/../secret", "file:///docs/%2e%2E/secret", "file:///docs/..%2fsecret", `file:///docs/..\secret`, "file:///secret"} {
		equal(t, uri, bob.Request("resources/read", `{"uri":`+quote("up+"+uri)+`}`).Code(), -32602)
	}
	equal(t, "requests upstream", len(up.Received("tools/call"))+len(up.Received("resources/read")), 0)
	equal(t, "a small amount", bob.Call("up__write", `{"amount":100,"tag":"ran"}`).Text(), "ran")
	equal(t, "his own data", bob.Call("up__read", `{"owner":"bob","tag":"ran"}`).Text(), "ran")
	contains(t, "a document", bob.Request("resources/read", `{"uri":"up+file:///docs/a..b"}`).Body, "contents of")

	bob = start(t, staff+`rules:
  - {match: up/tools/write, when: args.force, action: deny}
  - {match: up/resources/*, when: "caller.claims.team == 'temps'", action: deny}
  - {action: allow}
mcp_servers: {up: {%s}}`, up.Config).as("bob", false)
	equal(t, "neither true nor false", bob.Call("up__write", `{"force":"yes"}`).Reason(), "denied")
	equal(t, "a claim that he lacks", bob.Request("resources/subscribe", `{"uri":"up+file:///a"}`).Code(), -32002)
}

func TestAViewOnlyNarrows(t *testing.T) {
	t.Parallel()
	r := start(t, staff+`rules: [{match: up/tools/raw, action: deny}, {action: allow}]
views:
  default: {exclude: up/tools/write}
  review: {who: "group:eng", include: ["up/tools/r*", "up/tools/echo"], exclude: up/tools/echo}
mcp_servers: {up: {%s}}`, mcptest.Start(t, "http", options{}).Config)
	equal(t, "the default view", r.as("bob", true).Call("up__write", "{}").Code(), -32602)
	r.url += "/review"
	equal(t, "the list", r.as("alice", false).Names(), []string{"up__read"})
	equal(t, "a tool outside it", r.as("alice", true).Call("up__echo", "{}").Code(), -32602)
	equal(t, "a caller outside it", r.as("bob", true).Request("tools/list", "{}").Status, http.StatusForbidden)
	r.url += "s"
	equal(t, "no such view", r.as("alice", true).Request("tools/list", "{}").Status, http.StatusNotFound)
}

func TestRateLimitsCountForEachUserOrForAllAndOutlastAReload(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	const config = staff + `rate_limits: [{match: up/tools/read, rate: 2/d}, {match: up/tools/write, per: gateway, rate: 5/d, burst: 1}]
mcp_servers: {up: {%s}}`
	r := start(t, config, up.Config)
	alice, bob := r.as("alice", true), r.as("bob", false)
	var reasons []string
	for _, step := range []struct {
		c    *client
		tool string
	}{{alice, "read"}, {alice, "read"}, {alice, "read"}, {bob, "read"}, {alice, "write"}, {bob, "write"}, {alice, "echo"}} {
		reasons = append(reasons, step.c.Call("up__"+step.tool, "{}").Reason())
		equal(t, "reload", r.reload(config, up.Config), nil)
	}
	equal(t, "reasons", reasons, []string{"", "", "rate_limited", "", "", "rate_limited", ""})
	equal(t, "calls upstream", len(up.Received("tools/call")), 5)
	contains(t, "the refusal", alice.Call("up__read", "{}").Body, `"retryAfterMs":43`)
}

func TestAChangedRuleTakesHoldOnOpenStreamsAndTasks(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true})
	r := start(t, staff+"mcp_servers: {up: {%s}}", up.Config)
	bob := r.connect(client{Modern: true, Header: bearer("bob-key"), Capabilities: `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`})
	task := `{"taskId":` + at(bob.Call("up__task", asking(form)).Body, "result", "taskId") + `}`
	equal(t, "his task", bob.Request("tasks/get", task).Code(), 0)
	stream := bob.Listen(`{"toolsListChanged":true,"resourceSubscriptions":["up+file:///a","up+file:///b"]}`)
	stream.Await("notifications/subscriptions/acknowledged")

	equal(t, "reload", r.reload(staff+`rules: [{match: [up/tools/touch, "up/resources/file:///b"], action: allow}]
mcp_servers: {up: {%s}}`, up.Config), nil)
	stream.Await("notifications/tools/list_changed")
	equal(t, "his task now", bob.Request("tasks/get", task).Code(), -32602)
	bob.Call("up__touch", `{"uri":"file:///a"}`)
	bob.Call("up__touch", `{"uri":"file:///b"}`)
	contains(t, "the first update", stream.Await("notifications/resources/updated"), "file:///b")

	equal(t, "reload", r.reload("auth: {api_keys: [{subject: alice, key: alice-key}]}\nmcp_servers: {up: {%s}}", up.Config), nil)
	<-stream.Done
}

func TestAResourceCannotPassARuleUnderAnotherSpelling(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, `rules:
  - {match: ["up/resources/file:///secret.txt", "up/resources/file:///my%%20key", "up/resources/https://wiki.test/hr"], action: deny}
  - {match: "up/resources/db://*", when: "has(args.x)", action: allow}
  - {match: ["up/resources/file:*", "up/resources/https:*", "up/resources/doc://*.md"], action: allow}
  - {action: deny}
mcp_servers: {up: {%s}}`, up.Config)
	c := r.connect(client{Modern: true})
	read := func(uri string) int { return c.Request("resources/read", `{"uri":`+quote("up+"+uri)+`}`).Code() }
	for _, uri := range []string{
		"file:///secret.txt#x", "file:///secret.txt?x", "file://LOCALHOST/secret.txt", "file:secret.txt", "file:///secret.txt/", "file:///%73ecret.txt",
		"file:///my key", "https://WIKI.test:443/hr/", "doc://a.key#.md", "db://x",
	} {
		equal(t, uri, read(uri), -32602)
	}
	for _, uri := range []string{"file:///a?x", "https://wiki.test/hr2", "doc://a.md"} {
		equal(t, uri, read(uri), 0)
	}
}

func TestACompletionIsHeldToTheArgumentsSoFar(t *testing.T) {
	t.Parallel()
	r := start(t, staff+`rules: [{when: "args.owner == caller.subject && args.kind != 'Path'", action: allow}]
mcp_servers: {up: {%s}}`, mcptest.Start(t, "http", options{}).Config)
	bob := r.as("bob", true)
	for given, want := range map[string]string{`{}`: "", `{"owner":"bob"}`: "", `{"owner":"alice"}`: "denied"} {
		equal(t, given, bob.Request("completion/complete",
			`{"ref":{"type":"ref/prompt","name":"up__greet"},"argument":{"name":"a","value":""},"context":{"arguments":`+given+`}}`).Reason(), want)
	}
	equal(t, "an argument named like a value in the condition", bob.Call("up__read", `{"owner":"bob","kind":"x","path":"/","tag":"ran"}`).Text(), "ran")
}

func TestLosingTheLastKeyDoesNotOpenTheGateway(t *testing.T) {
	t.Parallel()
	r := start(t, staff)
	status := func() int { return r.connect(client{Modern: true}).Request("tools/list", "{}").Status }
	equal(t, "a reload without auth is refused", r.reload("") != nil, true)
	equal(t, "a reload with no keys", r.reload("auth: {api_keys: []}"), nil)
	equal(t, "a caller with none", status(), http.StatusUnauthorized)
	equal(t, "a reload that says so", r.reload("auth: {anonymous: true}"), nil)
	equal(t, "that caller now", status(), http.StatusOK)
}
