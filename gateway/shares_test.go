package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// leaveBehind starts n writes that stay open until the latch opens.
func leaveBehind(c *client, n int, until latch) (calls []<-chan response) {
	for range n {
		calls = append(calls, background(func() response { return c.Call("up__write", until.arguments()) }))
	}
	return calls
}

func reasons(calls []<-chan response) map[string]int {
	counts := map[string]int{}
	for _, call := range calls {
		counts[(<-call).Reason()]++
	}
	return counts
}

func (r *rig) awaitCalls(inFlight, queued int) {
	r.t.Helper()
	mcptest.Eventually(r.t, fmt.Sprintf("%d calls in flight and %d queued", inFlight, queued), func() bool {
		pool := r.server("up").Pool
		return pool.InFlight == inFlight && pool.Queued == queued
	})
}

func TestOthersAreServedAtOnceBesideACallerWhoHasFilledAnUpstream(t *testing.T) {
	t.Parallel()
	// On a child, the writes also wait for their turns.
	for _, transport := range []string{"http", "stdio"} {
		gate := newLatch(t)
		r := start(t, crowd(1)+"mcp_servers: {up: {%s, pool: {max_in_flight: 20, max_queued: 5, queue_timeout: 600}}}",
			mcptest.Start(t, transport, options{}).Config)
		calls := leaveBehind(r.connect(client{Header: inALoop()}), 30, gate)
		r.awaitCalls(18, 5)
		mcptest.Eventually(t, "the rest are refused", func() bool { return r.metric("requests_total", "overloaded") == 7 })
		equal(t, "another's write", r.connect(client{Header: member(0)}).Call("up__write", `{"tag":"ok"}`).Text(), "ok")
		gate.open()
		equal(t, "the loop's calls", reasons(calls), map[string]int{"": 23, "overloaded": 7})
	}
}

func TestAFullQueueRefusesTheCallerWhoFilledItAndTakesCallersInTurn(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := start(t, crowd(1)+"mcp_servers: {up: {%s, pool: {max_in_flight: 1, max_queued: 5, queue_timeout: 600}}}", up.Config)
	calls := leaveBehind(r.connect(client{Header: inALoop()}), 6, gate)
	r.awaitCalls(1, 5)
	other := r.connect(client{Header: member(0)})
	queued := background(func() response { return other.Call("up__write", `{"tag":"other"}`) })
	mcptest.Eventually(t, "one is pushed out", func() bool { return r.metric("requests_total", "overloaded") == 1 })
	gate.open()
	equal(t, "the other's call", (<-queued).Text(), "other")
	equal(t, "the loop's calls", reasons(calls), map[string]int{"": 5, "overloaded": 1})
	contains(t, "the third call to arrive", up.Received("tools/call")[2].Body, "other")
}

func TestASharedChildTakesCallersInTurn(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "stdio", options{}), newLatch(t)
	r := start(t, crowd(1)+"mcp_servers: {up: {%s, isolation: shared}, clock: {%s}}",
		up.Config, mcptest.Start(t, "http", options{}).Config)
	r.awaitState("up", relay.Connected)
	calls := leaveBehind(r.connect(client{Header: inALoop()}), 10, gate)
	r.awaitCalls(10, 0)
	other := r.connect(client{Header: member(0)})
	queued := background(func() response { return other.Call("up__write", `{"tag":"other"}`) })
	r.awaitCalls(11, 0)
	other.Call("clock__read", `{"sleepMs":50}`) // from its slot, the call goes on to wait for its turn
	gate.open()
	<-queued
	equal(t, "the loop's calls", reasons(calls), map[string]int{"": 10})
	contains(t, "the third call to arrive", up.Received("tools/call")[2].Body, "other")
}

func TestAbandonedSessionsCostOnlyTheirOwnCaller(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, crowd(2)+"limits: {streams: 8}\nmcp_servers: {up: {%s, pool: {max_sessions: 8}}}", up.Config)
	early := r.connect(client{Header: member(0)})
	early.Call("up__state", `{"set":"kept"}`)
	early.Request("logging/setLevel", `{"level":"error"}`)
	for range 30 {
		c := r.connect(client{Header: inALoop()})
		c.Request("logging/setLevel", `{"level":"error"}`)
		equal(t, "a call in a new session", c.Call("up__read", `{"tag":"ok"}`).Text(), "ok")
	}
	equal(t, "sessions", r.server("up").Pool.Sessions, 8)
	equal(t, "a newcomer", r.connect(client{Header: member(1)}).Call("up__read", `{"tag":"ok"}`).Text(), "ok")
	equal(t, "the oldest session", early.Call("up__state", "{}").Text(), "kept")
	heard := early.Call("up__notify", `{"send":[`+logMessage("debug", "chatter")+`]}`).Interim
	equal(t, "logs below its level", len(heard), 0)
}

func TestBusySessionsLeaveRoomForNewcomers(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := start(t, crowd(2)+"mcp_servers: {up: {%s, pool: {max_sessions: 5}}}", up.Config)
	var calls []<-chan response
	for range 4 {
		calls = append(calls, leaveBehind(r.connect(client{Header: inALoop()}), 1, gate)...)
	}
	awaitReceived(t, up, "tools/call", 4)
	equal(t, "one more of the loop's", r.connect(client{Header: inALoop()}).Call("up__read", "{}").Reason(), "overloaded")
	first := r.connect(client{Header: member(0)})
	equal(t, "a newcomer", first.Call("up__state", `{"set":"kept"}`).Text(), "kept")
	equal(t, "the next", r.connect(client{Header: member(1)}).Call("up__read", `{"tag":"ok"}`).Text(), "ok")
	equal(t, "the first newcomer's session", first.Call("up__state", "{}").Text(), "kept")
	gate.open()
	equal(t, "the loop's calls, one of them in an evicted session", reasons(calls), map[string]int{"": 4})
}

func TestStreamsSubscriptionsAndConnectionsAreShared(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Resources: []string{`{"uri":"file:///a","name":"a"}`}})
	const follow = `{"resourceSubscriptions":["file:///a"]}`
	for _, test := range []struct {
		limit  string
		modern bool
	}{
		{"streams", true}, {"streams", false}, {"total_subscriptions", true}, {"connections", true}, {"connections", false},
	} {
		r := start(t, crowd(1)+"limits: {%s: 10}\nmcp_servers: {up: {%s, prefix: ''}}", test.limit, up.Config)
		isOpen := func(l *mcptest.Listener) bool {
			mcptest.Eventually(t, "the stream opens or ends", func() bool { return r.metric("streams") > 0 })
			select {
			case <-l.Done:
				contains(t, "the refusal", l.Final.Body, "overloaded", "limits."+test.limit)
				return false
			default:
				return true
			}
		}
		looping, other := r.connect(client{Header: inALoop(), Modern: test.modern}), r.connect(client{Header: member(0), Modern: test.modern})
		var open []*mcptest.Listener
		for range 12 {
			if l := looping.Listen(follow); isOpen(l) {
				open = append(open, l)
			}
		}
		equal(t, fmt.Sprint(test, ": the loop's streams"), len(open), 9)
		equal(t, fmt.Sprint(test, ": another's stream"), isOpen(other.Listen(follow)), true)
		open[0].Stop()
		open[1].Stop()
		mcptest.Eventually(t, "the loop has room again", func() bool { return isOpen(looping.Listen(follow)) })
	}
}

func TestHeldCallsAreShared(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, crowd(1)+"limits: {held_calls: 10}\nmcp_servers: {up: {%s}}", up.Config)
	answer := func(string, string) string { return `{"action":"accept","content":{"name":"Ann"}}` }
	for _, modern := range []bool{true, false} {
		looping := r.connect(client{Header: inALoop(), Modern: modern, Capabilities: elicits})
		ended := make(chan response, 12)
		for range cap(ended) {
			body := looping.Encode("", "tools/call", `{"name":"up__ask","arguments":`+asking(form)+`}`)
			go func() { ended <- looping.Do(t.Context(), http.MethodPost, body, nil) }()
		}
		for refused := 0; refused < 3; {
			if got := <-ended; textAt(got.Body, "result", "resultType") != "input_required" {
				contains(t, "what the upstream heard", got.Text(), "overloaded")
				refused++
			}
		}
		other := r.connect(client{Header: member(0), Modern: modern, Capabilities: elicits, Answer: answer})
		contains(t, "another's question", other.Call("up__ask", asking(form)).Text(), "Ann")
	}
}

func TestQuestionsOnASharedSessionAreShared(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, crowd(1)+"mcp_servers: {up: {%s, isolation: shared}}", up.Config)
	looping := r.connect(client{Header: inALoop(), Modern: true, Capabilities: elicits})
	held := 0
	for textAt(looping.Call("up__ask", asking(form)).Body, "result", "resultType") == "input_required" && held < 300 {
		held++
	}
	equal(t, "the loop's open questions", held, 231)
	other := r.connect(client{Header: member(0), Modern: true, Capabilities: elicits})
	equal(t, "another's call", textAt(other.Call("up__ask", asking(form)).Body, "result", "resultType"), "input_required")
}
