package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAReplyWithNoRoomNeverSaysThatAWriteDidNotRun(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	c := start(t, "limits: {buffered_bytes: 1MiB}\nmcp_servers: {up: {%s}}", up.Config).connect(client{Version: "2025-03-26"})
	equal(t, "a read", c.Call("up__read", `{"size":2000000}`).Reason(), "overloaded")
	equal(t, "a write", c.Call("up__write", `{"size":2000000}`).Reason(), "outcome_unknown")
	r := c.Call("up__write", `{"items":[`+strings.Repeat("0,", 30_000)+`0]}`)
	equal(t, "a short request of many items", []any{r.Status, r.Reason(), len(up.Received("tools/call"))}, []any{503, "overloaded", 2})

	// The replies come one after the other, and each alone has room.
	var calls []string
	for i := range 4 {
		calls = append(calls, c.Encode("", "tools/call", fmt.Sprintf(`{"name":"up__read","arguments":{"size":400000,"sleepMs":%d}}`, 50*i)))
	}
	equal(t, "a batch past the budget", strings.Contains(c.Post("["+strings.Join(calls, ",")+"]").Body, "overloaded"), true)
	equal(t, "afterwards", len(c.Call("up__read", `{"size":400000}`).Text()), 400000)
}

func TestLongHeadersAndCompressedRepliesAreNamed(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		switch textAt(string(m.Params), "arguments", "tag") {
		case "long":
			w.Header().Set("X-Long", strings.Repeat("x", 300<<10))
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
