package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

func TestIsolationDecidesWhoSharesState(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ transport, keys, want string }{
		{"http", "", "A,,"}, {"sse", "", "A,,"}, {"stdio", "", "A,A,"},
		{"stdio", "isolation: session", "A,,"}, {"http", "isolation: user", "A,A,"}, {"stdio", "isolation: shared", "A,A,A"},
	} {
		r := start(t, twoUsers+"mcp_servers: {up: {%s, %s}}", mcptest.Start(t, test.transport, options{}).Config, test.keys)
		first := r.connect(client{Header: bearer("alice-key")})
		first.Call("up__state", `{"set":"A"}`)
		state := func(c *client) string { return c.Call("up__state", "{}").Text() }
		got := state(first) + "," + state(r.connect(client{Header: bearer("alice-key")})) + "," + state(r.connect(client{Header: bearer("bob-key")}))
		equal(t, fmt.Sprintf("%s %s: the same session, the same user, another user", test.transport, test.keys), got, test.want)
	}
}

func TestASoleUserSharesTheDiscoveryChild(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "stdio", options{})
	r := front(t, up)
	r.connect(client{}).Call("up__read", "{}")
	r.connect(client{Modern: true}).Call("up__read", "{}")
	equal(t, "children", len(up.Received("initialize")), 1)
}

func TestUpstreamSessionsEndWithTheirClientsOrWhenIdle(t *testing.T) {
	t.Parallel()
	up, idle := mcptest.Start(t, "http", options{}), mcptest.Start(t, "http", options{})
	c := start(t, "mcp_servers: {up: {%s}, idle: {%s, pool: {session_idle_timeout: 0.05}}}", up.Config, idle.Config).connect(client{})
	c.Call("up__read", "{}")
	equal(t, "a call that outlasts the idle time", c.Call("idle__read", `{"tag":"ok","sleepMs":150}`).Text(), "ok")
	mcptest.Eventually(t, "the idle session is closed", func() bool { return idle.Sessions() == 1 })
	equal(t, "sessions", up.Sessions(), 2)
	c.Do(t.Context(), http.MethodDelete, "", nil)
	mcptest.Eventually(t, "the ended session is closed", func() bool { return up.Sessions() == 1 })
}

func TestAtTheCapTheLongestIdleSessionMakesRoom(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := front(t, up, "pool: {max_sessions: 2}")
	a, b, c := r.connect(client{}), r.connect(client{}), r.connect(client{})
	a.Call("up__state", `{"set":"A"}`)
	b.Call("up__state", `{"set":"B"}`)
	c.Call("up__state", `{"set":"C"}`)
	equal(t, "states", b.Call("up__state", "{}").Text()+c.Call("up__state", "{}").Text(), "BC")
	busyB := background(func() response { return b.Call("up__read", gate.arguments()) })
	busyC := background(func() response { return c.Call("up__read", gate.arguments()) })
	awaitReceived(t, up, "tools/call", 7)
	equal(t, "with none idle", a.Call("up__state", "{}").Reason(), "overloaded")
	gate.open()
	equal(t, "the busy ones", (<-busyB).Text()+(<-busyC).Text(), "donedone")
}

func TestOverloadIsRefusedAndTouchesNoOtherUpstream(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := start(t, `mcp_servers:
  slow: {%[1]s, pool: {max_in_flight: 1, max_queued: 1, queue_timeout: 60}, breaker: {threshold: 1}}
  hasty: {%[1]s, pool: {max_in_flight: 1, queue_timeout: 0.05}}
  other: {%[1]s}`, up.Config)
	c := r.connect(client{})
	var calls []<-chan response
	for _, tool := range []string{"slow__read", "slow__read", "hasty__read"} {
		calls = append(calls, background(func() response { return c.Call(tool, gate.arguments()) }))
	}
	mcptest.Eventually(t, "the queue is full", func() bool { return r.server("slow").Pool.Queued == 1 && r.server("hasty").Pool.InFlight == 1 })
	equal(t, "past the queue, past its time, and elsewhere",
		[]string{c.Call("slow__read", "{}").Reason(), c.Call("hasty__read", "{}").Reason(), c.Call("other__read", "{}").Reason()}, []string{"overloaded", "overloaded", ""})
	gate.open()
	for _, call := range calls {
		equal(t, "a call that waited", (<-call).Text(), "done")
	}
	equal(t, "afterwards", r.server("slow").Pool.InFlight, 0)
}

func TestCallsOverlapOrTakeTurns(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		transport, keys, tool string
		together              int
	}{
		{"http", "", "write", 3}, {"stdio", "", "read", 3}, {"stdio", "", "write", 1}, {"sse", "", "write", 1},
		{"stdio", "supports_parallel_tool_calls: true", "write", 3}, {"http", "supports_parallel_tool_calls: false", "read", 1},
		{"stdio", "pool: {size: 2}", "write", 2},
	} {
		up, gate := mcptest.Start(t, test.transport, options{}), newLatch(t)
		r := start(t, "mcp_servers: {up: {%s, %s}, clock: {%s}}", up.Config, test.keys, mcptest.Start(t, "http", options{}).Config)
		c := r.connect(client{})
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() { equal(t, "a call", c.Call("up__"+test.tool, gate.arguments()).Text(), "done") })
		}
		awaitReceived(t, up, "tools/call", test.together)
		mcptest.Eventually(t, "all have begun", func() bool { return r.server("up").Pool.InFlight == 3 })
		c.Call("clock__read", `{"sleepMs":50}`)
		equal(t, fmt.Sprint(test), len(up.Received("tools/call")), test.together)
		gate.open()
		calls.Wait()
	}
}

func TestALazyChildStartsOnceOnFirstUse(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "stdio", options{})
	r := front(t, up, "lazy: true")
	r.connect(client{}).Names()
	r.restart()
	c := r.connect(client{})
	equal(t, "listed", slices.Contains(c.Names(), "up__read"), true)
	equal(t, "state and starts", []any{r.server("up").State, len(up.Received("initialize"))}, []any{relay.Dormant, 1})
	var calls sync.WaitGroup
	for range 10 {
		calls.Go(func() { equal(t, "a first call", c.Call("up__write", `{"tag":"ok"}`).Text(), "ok") })
	}
	calls.Wait()
	equal(t, "starts", len(up.Received("initialize")), 2)
}

func TestAChildIsRecycledButNeverDuringACall(t *testing.T) {
	t.Parallel()
	for _, keys := range []string{"idle_timeout_seconds: 0.2", "lifecycle: {max_lifetime_seconds: 0.2}"} {
		r := front(t, mcptest.Start(t, "stdio", options{}), keys)
		c := r.connect(client{})
		first := processOf(t, c, "up__process").PID
		equal(t, "a long write", c.Call("up__write", `{"tag":"ok","sleepMs":400}`).Text(), "ok")
		r.awaitState("up", relay.Dormant)
		c.Names()
		equal(t, "the old child lives, after a list", []any{mcptest.Alive(first), r.server("up").State}, []any{false, relay.Dormant})
		if processOf(t, c, "up__process").PID == first {
			t.Error("the same child answered")
		}
	}
}
