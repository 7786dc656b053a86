package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// fakeServer is an old-protocol child without a process, so that time can be fake.
type fakeServer struct {
	t     *testing.T
	u     *Upstream
	began time.Time

	mu sync.Mutex
	// refuse fails each dial; dropAfter ends each connection that soon; hung answers nothing.
	refuse       error
	dropAfter    time.Duration
	hung, noPing bool
	// sessionExpired refuses pings as it would those of a session that has expired.
	sessionExpired bool
	dials          []time.Duration
	sent           map[string]int
	last           *fakeConn
}

func (w *fakeServer) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *fakeServer) dial(string, func() relay.Client) (transport.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dials = append(w.dials, time.Since(w.began)); w.refuse != nil {
		return nil, w.refuse
	}
	c := &fakeConn{w: w}
	c.life, c.end = context.WithCancelCause(context.Background())
	if w.last = c; w.dropAfter > 0 {
		time.AfterFunc(w.dropAfter, c.drop)
	}
	return c, nil
}

func (*fakeServer) checkMalware(context.Context) error { return nil }
func (*fakeServer) diagnose(context.Context) error     { return nil }
func (*fakeServer) reset()                             {}

type fakeConn struct {
	w    *fakeServer
	life context.Context
	end  context.CancelCauseFunc
}

func (c *fakeConn) Traits() transport.Traits                         { return transport.Traits{} }
func (c *fakeConn) EndHandshake(string) bool                         { return true }
func (c *fakeConn) Open(context.Context, transport.Handler) error    { return nil }
func (c *fakeConn) Send(context.Context, relay.Client, []byte) error { return nil }
func (c *fakeConn) Context() context.Context                         { return c.life }
func (c *fakeConn) Close()                                           { c.end(transport.ErrClosed) }
func (c *fakeConn) drop()                                            { c.end(errors.New("dropped")) }

func (c *fakeConn) RoundTrip(ctx context.Context, request *transport.Request) (*wire.Message, error) {
	m := wire.NewMessage(request.Body)
	var hung, noPing bool
	c.w.set(func() { c.w.sent[m.Method]++; hung, noPing = c.w.hung, c.w.noPing })
	seconds, _ := m.Params.Get("arguments").Get("seconds").Int()
	if hung {
		seconds = 1e6
	}
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.life.Done():
		return nil, context.Cause(c.life)
	}
	switch {
	case seconds < 0:
		return nil, &transport.Error{Reason: fault.Unavailable, Status: 500, Err: errors.New("HTTP 500")}
	case m.Method == "ping" && c.w.sessionExpired:
		return nil, &transport.Error{Reason: fault.Unavailable, Status: 404, NotRun: true, Stale: true, Err: errors.New("HTTP 404")}
	case m.Method == "ping" && noPing:
		return wire.NewMessage(wire.AppendError(nil, m.ID.Raw(), wire.Errorf(-32601, "no"))), nil
	}
	return wire.NewMessage(wire.AppendResult(nil, m.ID.Raw(), []byte(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"tools":[]}`))), nil
}

// simulate runs a test on fake time. The test arranges the world, and then calls start.
func simulate(t *testing.T, keys string, test func(w *fakeServer)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte("mcp_servers: {up: {command: x, protocol: legacy, "+keys+"}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &fakeServer{t: t, began: time.Now(), sent: map[string]int{}}
		w.u = newUpstream(relay.Setup{Name: "up", Server: cfg.Servers["up"], Limits: cfg.Limits, Log: slog.New(slog.DiscardHandler), Changed: func() {}})
		w.u.dialer = w
		defer w.u.Close(t.Context())
		test(w)
	})
}

func (w *fakeServer) start() {
	w.u.start()
	synctest.Wait()
}

func (w *fakeServer) advance(seconds float64) {
	time.Sleep(time.Duration(seconds * float64(time.Second)))
	synctest.Wait()
}

// call makes a write that takes the upstream some seconds, or fails if they are negative.
func (w *fakeServer) call(seconds int) fault.Reason {
	message := wire.NewMessage(wire.Request([]byte("1"), "tools/call", fmt.Appendf(nil, `{"name":"t","arguments":{"seconds":%d}}`, seconds)))
	_, err := w.u.Do(w.t.Context(), &relay.Request{Client: relay.Client{Sole: true}, Message: message, Peer: unreachablePeer{}})
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return failure.Reason
	}
	return fault.Reason(fmt.Sprint(cmp.Or(err, errors.New("ok"))))
}

type unreachablePeer struct{}

func (unreachablePeer) Notify(*wire.Message) {}
func (unreachablePeer) Ask(context.Context, *wire.Message) ([]byte, error) {
	return nil, relay.ErrUnreachable
}
func (unreachablePeer) Standing() relay.Peer { return nil }

func (w *fakeServer) expect(state relay.State, dials int) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if h := w.u.Health(); h.State != state || len(w.dials) != dials {
		w.t.Fatalf("at %v: %s (%s) after dials at %v; want %s after %d", time.Since(w.began), h.State, h.LastError, w.dials, state, dials)
	}
}

func (w *fakeServer) expectCall(seconds int, want fault.Reason, took time.Duration) {
	w.t.Helper()
	began := time.Now()
	if got := w.call(seconds); got != want || time.Since(began) != took {
		w.t.Fatalf("a call gave %s after %v; want %s after %v", got, time.Since(began), want, took)
	}
}

func (w *fakeServer) count(method string) (n int) {
	w.set(func() { n = w.sent[method] })
	return n
}

var errDown = transport.NotSent(errors.New("down"))

func TestBackoffDoublesToItsLimitThenParksAndProbes(t *testing.T) {
	simulate(t, "reconnect: {initial_retries: 5, max_backoff: 6}", func(w *fakeServer) {
		w.refuse = errDown
		w.start()
		w.expect(relay.Connecting, 1)
		w.advance(30)
		w.expect(relay.Parked, 6)
		w.advance(300)
		w.expect(relay.Parked, 7)
		for i, want := range []float64{1, 2, 4, 6, 6, 300} {
			if gap := (w.dials[i+1] - w.dials[i]).Seconds(); gap < 0.8*want || gap > 1.2*want {
				t.Errorf("wait %d was %.2f s, want %v ±20%%", i+1, gap, want)
			}
		}
		w.set(func() { w.refuse = nil })
		w.advance(300)
		w.expect(relay.Connected, 8)
	})
}

func TestHandshakesAloneDoNotRefillTheBudget(t *testing.T) {
	simulate(t, "", func(w *fakeServer) {
		w.dropAfter = time.Second
		w.start()
		w.advance(100)
		w.expect(relay.Parked, 6)
	})
}

func TestAKeepaliveOrACallRefillsTheBudget(t *testing.T) {
	simulate(t, "keepalive_interval: 5, reconnect: {retries: 1}", func(w *fakeServer) {
		w.dropAfter = 6 * time.Second
		w.start()
		w.advance(1000)
		if w.u.Health().State == relay.Parked || w.u.Health().Restarts < 100 {
			t.Errorf("%+v", w.u.Health())
		}
	})
	simulate(t, "reconnect: {retries: 1}", func(w *fakeServer) {
		w.start()
		for range 10 {
			w.expectCall(0, "ok", 0)
			w.last.drop()
		}
		w.expect(relay.Degraded, 10)
	})
}

func TestAPermanentFailureParksAtOnceUnlessTheConnectionWasProven(t *testing.T) {
	simulate(t, "", func(w *fakeServer) {
		missing := transport.Permanent(errors.New("missing"))
		w.refuse = missing
		w.start()
		w.expect(relay.Parked, 1)
		w.set(func() { w.refuse = nil })
		w.u.Reconnect()
		w.expect(relay.Connected, 2)
		w.expectCall(0, "ok", 0)
		w.set(func() { w.refuse = missing })
		w.last.drop()
		w.advance(1.3)
		w.expect(relay.Degraded, 3)
		w.advance(10)
		w.expect(relay.Parked, 4)
	})
}

func TestACallToAParkedUpstreamFailsAtOnceAndRarelyBringsTheProbeForward(t *testing.T) {
	simulate(t, "reconnect: {initial_retries: 0, parked_interval: 10000}", func(w *fakeServer) {
		w.refuse = errDown
		w.start()
		for range 2200 {
			w.advance(1)
			w.expectCall(0, fault.Unavailable, 0)
		}
		var at []int
		for _, dial := range w.dials {
			at = append(at, int(dial.Seconds()))
		}
		if want := []int{0, 1, 31, 91, 211, 451, 931, 1531, 2131}; !slices.Equal(at, want) {
			t.Errorf("probes at %v, want %v", at, want)
		}
	})
}

func TestACallWaitsFifteenSecondsForADeadChild(t *testing.T) {
	simulate(t, "", func(w *fakeServer) {
		w.start()
		time.AfterFunc(3*time.Second, w.last.drop)
		w.expectCall(100, fault.OutcomeUnknown, 3*time.Second)
		w.set(func() { w.refuse = errDown })
		w.expectCall(0, fault.Unavailable, 15*time.Second)
		w.set(func() { w.refuse = nil })
		w.expectCall(0, "ok", 0)
	})
}

func TestKeepalivesSkipBusyConnectionsAndFallBackFromPing(t *testing.T) {
	simulate(t, "keepalive_interval: 10", func(w *fakeServer) {
		w.noPing = true
		w.start()
		w.expectCall(95, "ok", 95*time.Second)
		w.advance(30)
		if pings, lists := w.count("ping"), w.count("tools/list"); pings != 1 || lists != 3 {
			t.Errorf("%d pings and %d lists", pings, lists)
		}
		w.set(func() { w.hung = true })
		w.advance(15.1)
		w.expect(relay.Degraded, 1)
	})
}

func TestRecyclingAndReconnectsCostNoRetries(t *testing.T) {
	simulate(t, "idle_timeout_seconds: 60, keepalive_interval: 5, reconnect: {retries: 0}", func(w *fakeServer) {
		w.start()
		for i := range 3 {
			w.advance(59)
			w.expect(relay.Connected, 2*i+1)
			w.advance(1000)
			w.u.Refresh()
			w.expect(relay.Dormant, 2*i+1)
			w.expectCall(0, "ok", 0)
			w.u.Reconnect()
			synctest.Wait()
		}
	})
}

func TestATimeoutCountsOnlyIfAKeepaliveFailsToo(t *testing.T) {
	simulate(t, "timeout: 20, breaker: {threshold: 1}", func(w *fakeServer) {
		w.start()
		w.expectCall(30, fault.Timeout, 20*time.Second)
		w.advance(6)
		w.expectCall(0, "ok", 0)
		w.set(func() { w.hung = true })
		w.expectCall(0, fault.Timeout, 20*time.Second)
		w.advance(6)
		w.expectCall(0, fault.BreakerOpen, 0)

		// The hung child is replaced, and the new one's first keepalive closes the breaker before its cooldown is over.
		w.set(func() { w.hung = false })
		w.advance(12)
		w.expect(relay.Connected, 2)
		w.expectCall(0, "ok", 0)
	})
}

func TestALongCallCannotHoldTheHalfOpenBreaker(t *testing.T) {
	simulate(t, "supports_parallel_tool_calls: true", func(w *fakeServer) {
		w.start()
		for range 3 {
			w.expectCall(-1, fault.OutcomeUnknown, 0)
		}
		w.advance(59)
		w.expectCall(0, fault.BreakerOpen, 0)
		w.advance(2)
		w.expectCall(-1, fault.OutcomeUnknown, 0)
		w.expectCall(0, fault.BreakerOpen, 0)
		w.advance(61)
		go w.call(200)
		w.advance(1)
		w.expectCall(0, fault.BreakerOpen, 0)
		w.advance(2)
		w.expectCall(0, "ok", 0)
		w.advance(200)
	})
}

func TestStaleListsAreRefreshedAtMostEveryThirtySeconds(t *testing.T) {
	simulate(t, "keepalive_interval: 1h", func(w *fakeServer) {
		w.start()
		w.advance(500)
		for range 100 {
			w.u.Refresh()
			w.advance(1)
		}
		if lists := w.count("tools/list"); lists != 1+4 {
			t.Errorf("%d lists", lists)
		}
	})
}

func TestSessionsThatExpireWhileIdleCostNoRetries(t *testing.T) {
	simulate(t, "reconnect: {retries: 1}", func(w *fakeServer) {
		w.sessionExpired = true
		w.start()
		w.advance(10*180 + 1)
		w.expect(relay.Connected, 11)
	})
}

func TestAChildThatIsOnlyBusyIsNotEnded(t *testing.T) {
	simulate(t, "", func(w *fakeServer) {
		w.start()
		w.advance(31)
		// From now on it answers nothing else, as a child that runs one thing at a time would.
		time.AfterFunc(time.Second, func() {
			w.set(func() { w.hung = true })
			w.u.Refresh()
		})
		w.expectCall(120, "ok", 120*time.Second)
	})
}
