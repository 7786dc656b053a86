package gateway_test

import (
	"net/http"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const badArguments = `{"then":"500"}`

func TestOneCallersFailuresPauseThatCallerAlone(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := start(t, crowd(1)+"mcp_servers: {up: {%s}}", up.Config)
		looping := r.connect(client{Header: inALoop(), Modern: p.newClient})
		other := r.connect(client{Header: member(0), Modern: p.newClient})
		for range 3 {
			equal(t, "a bad call", looping.Call("up__write", badArguments).Reason(), "outcome_unknown")
		}
		paused := r.connect(client{Header: inALoop()}).Call("up__write", "{}")
		equal(t, "the same caller in a new session", paused.Reason(), "breaker_open")
		contains(t, "its words", paused.Text(), "This user's calls", "Nothing was sent")

		equal(t, "one failure of another's", other.Call("up__write", badArguments).Reason(), "outcome_unknown")
		equal(t, "their next call", other.Call("up__write", `{"tag":"ok"}`).Text(), "ok")
		equal(t, "the breaker", r.server("up").Breaker, "closed")
		equal(t, "paused users", r.server("up").PausedUsers, 1)
		contains(t, "the log", r.logged(), "paused a user", "loop")

		r.api(http.MethodPost, "servers/up/reconnect", adminToken)
		mcptest.Eventually(t, "a reconnect ends the pause", func() bool { return looping.Call("up__read", "{}").Reason() == "" })
	}, "http")
}

func TestACallerWhoCrashesASharedChildIsPausedAndTheOthersAreServed(t *testing.T) {
	t.Parallel()
	r := start(t, crowd(1)+"mcp_servers: {up: {%s, isolation: shared, breaker: {threshold: 1}}}",
		mcptest.Start(t, "stdio", options{}).Config)
	looping, other := r.connect(client{Header: inALoop()}), r.connect(client{Header: member(0)})
	equal(t, "the crash", looping.Call("up__write", `{"then":"drop"}`).Reason(), "outcome_unknown")
	equal(t, "another's call", other.Call("up__write", `{"tag":"ok"}`).Text(), "ok")
	equal(t, "the loop's next call", looping.Call("up__write", "{}").Reason(), "breaker_open")
}

func TestTheBreakerOpensForEveryoneWhenAProbeFailsToo(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, crowd(2)+"mcp_servers: {up: {%s}}", up.Config)
	first, second := r.connect(client{Header: member(0)}), r.connect(client{Header: member(1)})
	first.Call("up__read", "{}")
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, _ mcptest.Message) bool {
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	for range 3 {
		first.Call("up__write", "{}")
	}
	mcptest.Eventually(t, "the breaker opens", func() bool { return r.server("up").Breaker == "open" })
	contains(t, "another's call", second.Call("up__write", "{}").Text(), "The server up keeps failing")
	equal(t, "paused users, now that the server is known to be at fault", r.server("up").PausedUsers, 0)
}

func TestTheBreakerOpensForEveryoneWhenOthersFail(t *testing.T) {
	t.Parallel()
	for _, callers := range [][]int{{0, 1, 2}, {0, 1, 0, 1}, {0, 0, 0, 1, 1}} {
		up := mcptest.Start(t, "http", options{})
		r := start(t, crowd(4)+"mcp_servers: {up: {%s}}", up.Config)
		failCalls(up, http.StatusBadGateway) // pings still work
		for _, i := range callers {
			equal(t, "a call before it opens", r.connect(client{Header: member(i)}).Call("up__write", "{}").Reason(), "outcome_unknown")
		}
		equal(t, "a newcomer's call", r.connect(client{Header: member(3)}).Call("up__write", "{}").Reason(), "breaker_open")
	}
}

func TestADropCountsOnlyOnANewConnection(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true})
	r := front(t, up, "breaker: {threshold: 1}")
	c := r.connect(client{Modern: true})
	for range 3 {
		equal(t, "a call that leaves its connection in the pool", c.Call("up__write", "{}").Reason(), "")
		equal(t, "a drop on that connection", c.Call("up__write", `{"then":"drop"}`).Reason(), "outcome_unknown")
	}
	equal(t, "the breaker", r.server("up").Breaker, "closed")
	mcptest.Eventually(t, "the pool is empty, and a drop counts", func() bool {
		return c.Call("up__write", `{"then":"drop"}`).Reason() == "breaker_open"
	})
}

func TestCallsThatAreLostWithASharedChildBlameNobodyElse(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "stdio", options{}), newLatch(t)
	r := start(t, crowd(2)+"mcp_servers: {up: {%s, isolation: shared, supports_parallel_tool_calls: true}}", up.Config)
	first, second := r.connect(client{Header: member(0)}), r.connect(client{Header: member(1)})
	calls := append(leaveBehind(first, 3, gate), leaveBehind(second, 3, gate)...)
	awaitReceived(t, up, "tools/call", 6)
	r.connect(client{Header: inALoop()}).Call("up__write", `{"then":"drop"}`)
	equal(t, "the others' calls", reasons(calls), map[string]int{"outcome_unknown": 6})
	equal(t, "their next call", first.Call("up__write", `{"tag":"ok"}`).Text(), "ok")
	lacks(t, "the log", r.logged(), "breaker opened", "paused a user")
}
