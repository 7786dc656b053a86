package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const big = "9007199254740993"

func TestBytesPassThrough(t *testing.T) {
	const definition = `"x-vendor":{"z":1,"a":1.10},"inputSchema":{"type":"object","oneOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":{"maximum":` + big + `}}},` +
		`"annotations":{"x-hint":"<\u00e9>"}}`
	const content = `"content":[{"type":"hologram","x":[1E+2, -0]},{"type":"text","text":"\u00e9 <&>","extra":null}],"structuredContent":{"n":` + big + `},"x-more":true}`
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{Tools: []string{`{"name":"echo",` + definition, mcptest.Tool("raw")}})
		c := front(t, up).connect(client{Modern: p.newClient})

		list := c.Request("tools/list", "{}").Body
		equal(t, "definition", at(list, "result", "tools", "0"), `{"name":"up__echo",`+definition)

		const arguments = `{"z": ` + big + `, "a":[1.10,"\ud83d\ude00"], "z":2}`
		r := c.Post(c.Encode(big, "tools/call", `{"name":"up__echo","arguments":`+arguments+`,"x-param":0.0,"_meta":{"traceparent":"t"}}`))
		equal(t, "id", at(r.Body, "id"), big)
		contains(t, "the request upstream", r.Text(), `{"name":"echo","arguments":`+arguments+`,"x-param":0.0,"_meta":{"traceparent":"t"`)
		equal(t, "new-protocol _meta upstream", strings.Contains(r.Text(), "io.modelcontextprotocol/"), p.newUpstream)

		got := at(c.Call("up__raw", `{"result":{`+content+`}`).Body, "result")
		equal(t, "resultType", textAt(got, "resultType"), map[bool]string{true: "complete"}[p.newClient])
		equal(t, "result", strings.NewReplacer(`"resultType":"complete",`, "", `,"resultType":"complete"`, "").Replace(got), "{"+content)

		const failure = `{"message":"no","code":7,"data":{"n":` + big + `},"x":1}`
		equal(t, "error", at(c.Call("up__raw", `{"error":`+failure+`}`).Body, "error"), failure)
	})
}

func TestOldClientsGetOnlyObjectsAsStructuredContent(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true, Tools: []string{`{"name":"raw","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}`}})
	r := front(t, up)
	const call = `{"result":{"content":[],"structuredContent":[1,2]}}`
	old, modern := r.connect(client{}), r.connect(client{Modern: true})
	lacks(t, "an old client's list", old.Request("tools/list", "{}").Body, "outputSchema", "ttlMs", "resultType")
	equal(t, "an old client's result", at(old.Call("up__raw", call).Body, "result"), `{"content":[{"type":"text","text":"[1,2]"}]}`)
	contains(t, "a new client's list", modern.Request("tools/list", "{}").Body, `"outputSchema":{"type":"array"}`, `"ttlMs":0`, `"cacheScope":"public"`)
	equal(t, "a new client's result", at(modern.Call("up__raw", call).Body, "result", "structuredContent"), "[1,2]")
}

// replyWith makes an upstream answer tool calls with text, in which ID stands for the request's.
func replyWith(up *mcptest.Server, contentType, text string) {
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		if m.Method == "tools/call" {
			w.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(w, strings.ReplaceAll(text, "ID", string(m.ID)))
		}
		return m.Method == "tools/call"
	})
}

func TestAnUpstreamsEventsAreReadHoweverTheyAreWritten(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	c := front(t, up).connect(client{})
	replyWith(up, "text/event-stream; charset=utf-8", "id: 0\r\ndata:\r\n\r\n: comment\r\n\r\nevent: ping\r\ndata: x\r\n\r\n"+
		"data: {\"jsonrpc\":\"2.0\",\"id\":ID,\r\ndata: \"result\":{\"content\":[{\"type\":\"text\",\r\ndata:\"text\":\"read\"}]}}\r\n\r\n")
	for _, accept := range []string{"application/json", "text/event-stream"} {
		r := c.Post(c.Encode("", "tools/call", `{"name":"up__write"}`), "Accept", accept)
		equal(t, accept, []string{r.Header.Get("Content-Type"), r.Text()}, []string{accept, "read"})
	}
}

func TestAReplyCannotBreakOutOfItsFrame(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	c := front(t, up, "breaker: {threshold: 100}").connect(client{})
	for _, reply := range []string{
		`{"jsonrpc":"2.0","id":ID,"result":{},"id":ID}`,
		`[{"jsonrpc":"2.0","id":ID,"result":{},"id":ID}]`,
		`{"jsonrpc":"2.0","id":ID,"result":{},"Method":"sampling/createMessage"}`,
		`{"jsonrpc":"2.0","id":ID,"result":{}},{"id":5}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"a":[}}`,
		`{"jsonrpc":"2.0","id":ID,"result":[]}`,
		`{"jsonrpc":"2.0","id":99ID,"result":{}}`,
	} {
		replyWith(up, "application/json", reply)
		equal(t, reply, c.Call("up__write", "{}").Reason(), "bad_response")
	}
	replyWith(up, "application/json", "{\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":{\"a\":\"\n\ndata: {\\\"method\\\":1}\n\n\"}}")
	r := c.Post(c.Encode("7", "tools/call", `{"name":"up__write"}`), "Accept", "text/event-stream")
	equal(t, "one event", fmt.Sprint(at(r.Body, "id"), r.Interim), "7[]")
}

func TestAConnectionIsReusedWhenItsStreamEndsAfterTheResult(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true})
	c := front(t, up).connect(client{Modern: true})
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		if m.Method == "tools/call" {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":{}}\n\n", m.ID)
			w.(http.Flusher).Flush()
			time.Sleep(time.Millisecond)
		}
		return m.Method == "tools/call"
	})
	const calls = 100
	for range calls {
		equal(t, "reason", c.Call("up__write", "{}").Reason(), "")
	}
	if n := up.Connections(); n > calls/2 {
		t.Errorf("%d connections for %d calls", n, calls)
	}
}

func TestAChildsLongLineIsRelayedAndItsBannerSkipped(t *testing.T) {
	t.Parallel()
	r := start(t, "limits: {response_bytes: 6MiB}\nmcp_servers: {up: {%s}}", mcptest.Start(t, "stdio", options{Banner: "Starting up, v1.0"}).Config)
	c := r.connect(client{})
	equal(t, "length", len(c.Call("up__read", `{"size":5242880}`).Text()), 5<<20)
	contains(t, "the log", r.logged(), "Starting up, v1.0")

	before := processOf(t, c, "up__process").PID
	equal(t, "past the limit", c.Call("up__read", `{"size":7000000}`).Reason(), "too_large")
	equal(t, "the child", processOf(t, c, "up__process").PID, before)
}

func TestLongTextIsCutAroundANotice(t *testing.T) {
	t.Parallel()
	c := front(t, mcptest.Start(t, "http", options{}), "max_result_chars: 10").connect(client{})
	equal(t, "at the limit", c.Call("up__read", `{"tag":"éééééééééé"}`).Text(), "éééééééééé")
	equal(t, "past it", c.Call("up__read", `{"tag":"abcé-----uvwxyé"}`).Text(), "abcé\n\n[… 5 of 15 characters truncated by the gateway …]\n\nuvwxyé")
}

func TestWhatNoClientCouldReadIsNotPassedOn(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true, Resources: []string{`{"uri":"file:///a","name":"a"}`}})
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		result := map[string]string{
			"resources/read":      `{"resultType":"complete","contents":[],"ttlMs":-1,"cacheScope":"everyone"}`,
			"completion/complete": `{"resultType":"input_required","requestState":"s"}`,
		}[m.Method]
		if result != "" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
		}
		return result != ""
	})
	c := front(t, up, `prefix: ""`).connect(client{Modern: true, Capabilities: elicits})
	broken := c.Call("raw", `{"error":{"code":"E1","message":"out of paper"}}`)
	contains(t, "an error with no number", broken.Reason()+broken.Text(), "bad_response", "out of paper")
	equal(t, "an unknown mode", c.Call("ask", asking(`{"method":"elicitation/create","params":{"mode":"voice","message":"m"}}`)).Reason(), "bad_response")
	contains(t, "caching hints", c.Request("resources/read", `{"uri":"file:///a"}`).Body, `"ttlMs":0,"cacheScope":"private"`)
	completed := c.Request("completion/complete", `{"ref":{"type":"ref/resource","uri":"file:///a"},"argument":{"name":"n","value":""}}`)
	equal(t, "a completion that asks", []any{completed.Reason(), len(up.Received("completion/complete")) <= 1}, []any{"bad_response", true})
}
