package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestLongHeadersLongBatchesAndCompressedRepliesAreNamed(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		switch textAt(string(m.Params), "arguments", "tag") {
		case "long":
			w.Header().Set("X-Long", strings.Repeat("x", 300<<10))
		case "batch":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `[%s{"jsonrpc":"2.0","id":%s,"result":{}}]`, strings.Repeat(`{"jsonrpc":"2.0","method":"m"},`, 100), m.ID)
			return true
		case "gzip":
			w.Header().Set("Content-Encoding", "gzip")
		}
		return false
	})
	r := front(t, up)
	c := r.connect(client{})
	for _, padding := range []int{0, 100_000} { // a long request takes net/http's path
		equal(t, "long headers", c.Call("up__read", `{"tag":"long","pad":"`+strings.Repeat("x", padding)+`"}`).Reason(), "too_large")
	}
	equal(t, "a long batch", c.Call("up__read", `{"tag":"batch"}`).Reason(), "too_large")
	equal(t, "gzip", c.Call("up__read", `{"tag":"gzip"}`).Reason(), "bad_response")
	contains(t, "its cause", r.server("up").LastError, "compressed", "gzip")
}

func TestConsoleLinksAreLimitedForEachCaller(t *testing.T) {
	t.Parallel()
	r, statuses := start(t, twoUsers), map[int]int{}
	for range 25 {
		status, _ := r.api(http.MethodPost, "console", "alice-key")
		statuses[status]++
	}
	equal(t, "alice's", statuses, map[int]int{200: 20, 429: 5})
	contains(t, "bob's", r.consoleLink("bob-key"), "link=")
}

func TestSubscriptionsAreBoundedInSizeAndInAll(t *testing.T) {
	t.Parallel()
	long := "file:///" + strings.Repeat("x", 9000)
	up := mcptest.Start(t, "http", options{Resources: []string{`{"uri":"file:///a","name":"a"}`, `{"uri":"` + long + `","name":"b"}`}})
	r := start(t, "limits: {total_subscriptions: 1}\nmcp_servers: {up: {%s, prefix: ''}}", up.Config)
	first, second := r.connect(client{}), r.connect(client{})
	const uri = `{"uri":"file:///a"}`
	contains(t, "a long one", first.Request("resources/subscribe", `{"uri":"`+long+`"}`).Body, "at most 8192 bytes")
	equal(t, "the first", first.Request("resources/subscribe", uri).Code(), 0)
	equal(t, "another session's", second.Request("resources/subscribe", uri).Reason(), "overloaded")
	equal(t, "a new client's", r.connect(client{Modern: true}).Listen(`{"resourceSubscriptions":["file:///a"]}`).Final.Reason(), "overloaded")
	first.Request("resources/unsubscribe", uri)
	mcptest.Eventually(t, "there is room", func() bool { return second.Request("resources/subscribe", uri).Code() == 0 })
}

func TestDeniedRequestsAreBoundedToo(t *testing.T) {
	t.Parallel()
	r := start(t, "limits: {pending_approvals: 1}\nmcp_servers: {up: {%s, %s}}", mcptest.Start(t, "http", options{}).Config, noWait)
	c := r.connect(client{})
	for i := range 2 {
		equal(t, "a denial", r.decide(approvalIn(c.Call("up__write", fmt.Sprintf(`{"n":%d}`, i))), "deny", adminToken), http.StatusOK)
	}
	equal(t, "a third request", c.Call("up__write", "{}").Reason(), "overloaded")
}
