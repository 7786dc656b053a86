package gateway_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAReloadTouchesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	kept, removed, added := mcptest.Start(t, "stdio", options{}), mcptest.Start(t, "stdio", options{}), mcptest.Start(t, "http", options{})
	r := start(t, "mcp_servers: {kept: {%s}, removed: {%s}}", kept.Config, removed.Config)
	c, gate := r.connect(client{}), newLatch(t)
	keptPID, removedPID := processOf(t, c, "kept__process").PID, processOf(t, c, "removed__process").PID
	stream := c.Listen("")
	busyKept := background(func() response { return c.Call("kept__write", gate.arguments()) })
	busyRemoved := background(func() response { return c.Call("removed__write", gate.arguments()) })
	awaitReceived(t, kept, "tools/call", 2)
	awaitReceived(t, removed, "tools/call", 2)

	equal(t, "reload", r.reload("mcp_servers: {kept: {%s, prefix: k}, added: {%s}}", kept.Config, added.Config), nil)
	stream.Await("notifications/tools/list_changed")
	mcptest.Eventually(t, "the new one is listed", func() bool { return slices.Contains(c.Names(), "added__read") })
	equal(t, "a new call to the removed one", c.Call("removed__read", "{}").Code(), -32602)
	gate.open()
	equal(t, "the calls in flight", (<-busyKept).Text()+(<-busyRemoved).Text(), "donedone")
	equal(t, "the kept child", processOf(t, c, "k__process").PID, keptPID)
	mcptest.Eventually(t, "the removed child is gone", func() bool { return !mcptest.Alive(removedPID) })

	if r.reload("mcp_servers: {kept: {comand: x}}") == nil {
		t.Error("a broken file was taken")
	}
	equal(t, "the kept child, after a broken file", processOf(t, c, "k__process").PID, keptPID)
	contains(t, "the status", r.status().Config.Error, "comand")
	contains(t, "the log", r.logged(), "config reload failed")
	equal(t, "metrics", []float64{r.metric("config_reloads_total", `"error"`), r.metric("config_last_reload_successful")}, []float64{1, 0})
	equal(t, "mended", []any{r.reload(""), r.status().Config.Error, r.metric("config_last_reload_successful")}, []any{nil, "", 1.0})
}

func TestARevokedKeyEndsItsStreams(t *testing.T) {
	t.Parallel()
	r := start(t, twoUsers)
	alice, bob := r.connect(client{Header: bearer("alice-key")}), r.connect(client{Header: bearer("bob-key")})
	kept, revoked := alice.Listen(""), bob.Listen("")
	equal(t, "reload", r.reload("auth: {api_keys: [{subject: alice, key: alice-key}]}\nmcp_servers: {up: {%s}}", mcptest.Start(t, "http", options{}).Config), nil)
	<-revoked.Done
	kept.Await("notifications/tools/list_changed")
	equal(t, "a request", bob.Request("ping", "{}").Status, 401)
}

func TestAReloadCannotOpenAPublicListenerToEveryone(t *testing.T) {
	t.Parallel()
	r := start(t, twoUsers+"listen: 0.0.0.0:8080")
	if r.reload("listen: 127.0.0.1:8080") == nil || r.connect(client{Modern: true}).Request("tools/list", "{}").Status != 401 {
		t.Error("anonymous access was implied by an address that is not in use")
	}
}

func TestADrainEndsStreamsAndWaitsForCalls(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := front(t, up)
	c := r.connect(client{Modern: true})
	stream := c.Listen(`{"toolsListChanged":true}`)
	finishing := background(func() response { return c.Call("up__write", gate.arguments()) })
	awaitReceived(t, up, "tools/call", 1)

	drained := background(func() response { r.gateway.Drain(context.Background()); return response{} })
	<-stream.Done
	contains(t, "the stream's end", stream.Final.Body, `"resultType":"complete"`, `subscriptionId":"listen"`)
	ready, _ := r.ops("/readyz")
	equal(t, "readyz, and whether the drain is over", []int{ready, len(drained)}, []int{503, 0})
	endless := background(func() response { return c.Call("up__write", newLatch(t).arguments()) })
	awaitReceived(t, up, "tools/call", 2)
	gate.open()
	<-drained
	equal(t, "the call from before", (<-finishing).Text(), "done")
	r.stop()
	equal(t, "a call that is left", (<-endless).Reason(), "outcome_unknown")
}

func TestACallInProgressDoesNotMoveToAnotherUpstream(t *testing.T) {
	t.Parallel()
	first, second := mcptest.Start(t, "http", options{Modern: true}), mcptest.Start(t, "http", options{Modern: true})
	r := front(t, first)
	other := r.connect(client{})
	c := r.connect(client{Capabilities: able, Answer: func(method, params string) string {
		equal(t, "reload", r.reload("mcp_servers: {up: {%s}}", second.Config), nil)
		other.Names() // which waits for the second upstream's lists
		return parrot(method, params)
	}})
	lacks(t, "what the client is told", c.Call("up__ask", asking(form)).Body, "Nothing was sent")
	equal(t, "calls at the second upstream", calls(second), 0)
}

func TestListsWaitForANewUpstreamAcrossASecondReload(t *testing.T) {
	t.Parallel()
	first, second := mcptest.Start(t, "http", options{}), mcptest.Start(t, "http", options{})
	held := make(chan struct{})
	second.Intercept(func(http.ResponseWriter, *http.Request, mcptest.Message) bool {
		<-held
		return false
	})
	r := start(t, "startup_wait: 600\nmcp_servers: {up: {%s}}", first.Config)
	c := r.connect(client{Modern: true})
	c.Names()
	for range 2 {
		equal(t, "reload", r.reload("startup_wait: 600\nmcp_servers: {up: {%s}}", second.Config), nil)
	}
	time.AfterFunc(100*time.Millisecond, func() { close(held) })
	equal(t, "its tools are listed", slices.Contains(c.Names(), "up__write"), true)
}
