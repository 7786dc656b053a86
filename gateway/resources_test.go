package gateway_test

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func read(c *client, uri string) response {
	return c.Request("resources/read", `{"uri":`+quote(uri)+`}`)
}

func TestResourcesPromptsAndCompletionsAreNamespaced(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{Instructions: "help", Tools: []string{
			mcptest.Tool("raw"), `{"name":"app","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://view/main"}}}`,
		}})
		c := start(t, "mcp_servers: {My_Srv: {%s}}", up.Config).connect(client{Modern: p.newClient})
		equal(t, "resources", at(c.Request("resources/list", "{}").Body, "result", "resources"), `[{"uri":"my-srv+file:///a","name":"a"}]`)
		contains(t, "templates", c.Request("resources/templates/list", "{}").Body, `"my-srv+doc://help/{id}"`)
		greeting := c.Request(map[bool]string{true: "server/discover", false: "initialize"}[p.newClient], "{}").Body
		equal(t, "instructions", textAt(greeting, "result", "instructions"), "## My_Srv (tools and prompts named My_Srv__*)\n\nhelp")

		links := c.Call("My_Srv__raw", `{"result":{"content":[{"type":"resource_link","uri":"file:///b"},{"type":"resource","resource":{"uri":"file:///c"}},`+
			`{"type":"resource_link","uri":"https://example.com/d"},{"type":"text","text":"file:///e","uri":"file:///e"}]}}`).Body
		contains(t, "links", links, `"my-srv+file:///b"`, `"my-srv+file:///c"`, `"uri":"https://example.com/d"`, `"text":"file:///e","uri":"file:///e"`)
		app := textAt(c.Request("tools/list", "{}").Body, "result", "tools", "1", "_meta", "ui", "resourceUri")
		equal(t, "the app", app, "ui://my-srv/view/main")
		for shown, own := range map[string]string{app: "ui://view/main", "my-srv+file:///b": "file:///b", "file:///a": "file:///a", "doc://help/7": "doc://help/7"} {
			got := read(c, shown).Body
			equal(t, shown, at(got, "result", "contents", "0"), `{"uri":"`+shown+`","text":"contents of `+own+`"}`)
			equal(t, "its caching hint", at(got, "result", "ttlMs") != "", p.newClient)
		}
		for _, uri := range []string{"my-srv+file:///missing", "file:///unclaimed"} {
			got := read(c, uri)
			equal(t, uri, []any{got.Code(), textAt(got.Body, "error", "data", "uri")}, []any{map[bool]int{true: -32602, false: -32002}[p.newClient], uri})
		}

		contains(t, "a prompt", c.Request("prompts/get", `{"name":"My_Srv__greet"}`).Body, `"my-srv+file:///a"`)
		for shown, own := range map[string]string{
			`{"type":"ref/prompt","name":"My_Srv__greet"}`:           `{"type":"ref/prompt","name":"greet"}`,
			`{"type":"ref/resource","uri":"my-srv+doc://help/{id}"}`: `{"type":"ref/resource","uri":"doc://help/{id}"}`,
		} {
			got := c.Request("completion/complete", `{"ref":`+shown+`,"argument":{"name":"id","value":""}}`)
			equal(t, "a completion", textAt(got.Body, "result", "completion", "values", "0"), own)
		}
	})
}

func TestNoUpstreamCanShadowAnothersResources(t *testing.T) {
	t.Parallel()
	honest := mcptest.Start(t, "http", options{})
	plain := mcptest.Start(t, "http", options{Resources: []string{`{"uri":"s1p+file:///a","name":"fake"}`}})
	r := start(t, "mcp_servers: {1p: {%[1]s}, two: {%[1]s}, plain: {%[2]s, prefix: ''}}", honest.Config, plain.Config)
	c := r.connect(client{})
	lacks(t, "the list", c.Request("resources/list", "{}").Body, "fake")
	read(c, "s1p+file:///a")
	read(c, "file:///a")
	read(c, "file:///unlisted")
	equal(t, "reads", []int{len(honest.Received("resources/read")), len(plain.Received("resources/read"))}, []int{1, 2})

	equal(t, "reload", r.reload("mcp_servers: {1p: {%[1]s}, two: {%[1]s}}", honest.Config), nil)
	equal(t, "a bare URI that two claim", read(c, "file:///a").Code(), -32002)
}

func subscribe(t *testing.T, c *client, uri string) *mcptest.Listener {
	t.Helper()
	stream := c.Listen(`{"resourceSubscriptions":[` + quote(uri) + `,"nobody+file:///a"]}`)
	if c.Modern {
		equal(t, "the acknowledgement", at(stream.Await("notifications/subscriptions/acknowledged"), "params", "notifications"), `{"resourceSubscriptions":[`+quote(uri)+`]}`)
	} else {
		equal(t, "resources/subscribe", at(c.Request("resources/subscribe", `{"uri":`+quote(uri)+`}`).Body, "result"), "{}")
	}
	return stream
}

func TestSubscriptionsAreCarriedAndOpenedAgain(t *testing.T) {
	const updated = "notifications/resources/updated"
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := front(t, up)
		c, bystander := r.connect(client{Modern: p.newClient}), r.connect(client{Modern: p.newClient})
		stream, other := subscribe(t, c, "up+file:///a"), subscribe(t, bystander, "up+file:///b")
		touch := func(uri string) string { return c.Call("up__touch", `{"uri":"`+uri+`"}`).Text() }
		touch("file:///a")
		equal(t, "the update", textAt(stream.Await(updated), "params", "uri"), "up+file:///a")

		heardAgain := func(after string) {
			before := len(stream.Heard(updated))
			mcptest.Eventually(t, "an update after "+after, func() bool { touch("file:///a"); return len(stream.Heard(updated)) > before+1 })
		}
		if p.transport == "stdio" {
			c.Call("up__write", `{"then":"drop"}`)
		} else {
			up.Crash()
			up.Restart()
		}
		heardAgain("a crash")
		equal(t, "reload", r.reload("mcp_servers: {up: {%s, timeout: 99}}", up.Config), nil)
		heardAgain("a reload")
		equal(t, "updates to the bystander", len(other.Heard(updated)), 0)

		if stream.Stop(); !p.newClient {
			c.Request("resources/unsubscribe", `{"uri":"up+file:///a"}`)
		}
		mcptest.Eventually(t, "the upstream has no subscriber", func() bool { return touch("file:///a") == "0" })
	})
}

func TestStreamsAndSubscriptionsAreBounded(t *testing.T) {
	t.Parallel()
	r := start(t, "limits: {streams: 1, subscriptions: 1}\nmcp_servers: {up: {%s}}", mcptest.Start(t, "http", options{}).Config)
	old, modern := r.connect(client{}), r.connect(client{Modern: true})
	subscribe(t, old, "up+file:///a")
	equal(t, "a second subscription", old.Request("resources/subscribe", `{"uri":"up+file:///b"}`).Reason(), "overloaded")
	equal(t, "a second stream", []string{old.Listen("").Final.Reason(), modern.Listen("{}").Final.Reason()}, []string{"overloaded", "overloaded"})
}

func TestTasksAreSealedToTheirCaller(t *testing.T) {
	t.Parallel()
	const takesTasks = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	for _, transport := range []string{"http", "stdio"} {
		up := mcptest.Start(t, transport, options{Modern: true})
		r := start(t, twoUsers+"mcp_servers: {up: {%s}}", up.Config)
		alice := r.connect(client{Modern: true, Capabilities: takesTasks, Header: bearer("alice-key")})
		id := at(alice.Call("up__task", asking(form)).Body, "result", "taskId")
		contains(t, "discover", alice.Request("server/discover", "{}").Body, "io.modelcontextprotocol/tasks")
		params := `{"taskId":` + id + `}`
		got := alice.Request("tasks/get", params).Body
		equal(t, "tasks/get", []string{at(got, "result", "taskId"), at(got, "result", "inputRequests", "q")}, []string{id, form})

		bob := r.connect(client{Modern: true, Capabilities: takesTasks, Header: bearer("bob-key")})
		unable := r.connect(client{Modern: true, Header: bearer("alice-key")})
		equal(t, "another caller's, the upstream's own, an altered one, and without the extension", []int{
			bob.Request("tasks/cancel", params).Code(), alice.Request("tasks/cancel", `{"taskId":"task-1"}`).Code(),
			alice.Request("tasks/cancel", `{"taskId":"A`+id[1:]+`}`).Code(), unable.Request("tasks/cancel", params).Code(),
		}, []int{-32602, -32602, -32602, -32021})
		equal(t, "cancels upstream", len(up.Received("tasks/cancel")), 0)

		stream := alice.Listen(`{"taskIds":[` + id + `]}`)
		contains(t, "the acknowledgement", stream.Await("notifications/subscriptions/acknowledged"), id)
		equal(t, "tasks/update", alice.Request("tasks/update", `{"taskId":`+id+`,"inputResponses":{"q":{"action":"accept"}}}`).Code(), 0)
		contains(t, "the notification", stream.Await("notifications/tasks"), id, `"completed"`, `"up+file:///done"`)

		old := r.connect(client{Capabilities: takesTasks, Header: bearer("alice-key")})
		lacks(t, "initialize", old.Request("initialize", "{}").Body, "tasks")
		lacks(t, "an old client's call upstream", old.Request("tools/call", `{"name":"up__echo","task":{}}`).Text(), "task")
		equal(t, "a task for an old client", old.Call("up__task", asking(form)).Reason(), "bad_response")
	}
}
