package gateway_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// Limits that the caller in a loop reaches in a short test.
const (
	tightLimits = "limits: {streams: 40, buffered_bytes: 16MiB}\n"
	tightPool   = "pool: {max_in_flight: 40, max_queued: 40, max_sessions: 40, queue_timeout: 60}, breaker: {cooldown: 0.02}"
)

// crowd is the auth section for n members, and for the caller named loop.
func crowd(n int) string {
	keys := []string{"{subject: loop, key: key-of-loop}"}
	for i := range n {
		keys = append(keys, fmt.Sprintf("{subject: member%d, key: key-of-member%[1]d}", i))
	}
	return "auth: {api_keys: [" + strings.Join(keys, ", ") + "]}\n"
}

func member(i int) http.Header { return bearer(fmt.Sprint("key-of-member", i)) }

func inALoop() http.Header { return bearer("key-of-loop") }

// loop is an agent that has gone wrong in every way that it can without meaning harm.
type loop struct {
	ctx            context.Context
	rig            *rig
	legacy, modern *client
	running        sync.WaitGroup

	mu   sync.Mutex
	seen map[string]int // what it did, and how that ended
}

// startLoop runs the agent against some servers. stop returns what it did, and how that ended.
func startLoop(r *rig, servers []string, seed uint64) (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(r.t.Context())
	l := &loop{
		ctx:    ctx,
		rig:    r,
		legacy: r.connect(client{Header: inALoop()}),
		modern: r.connect(client{Header: inALoop(), Modern: true}),
		seen:   map[string]int{},
	}
	habits := []struct {
		act   func(server string, random *rand.Rand)
		pause time.Duration
	}{
		{l.flood, 100 * time.Millisecond},
		{l.abandonCall, 20 * time.Millisecond},
		{l.abandonSession, 10 * time.Millisecond},
		{l.causeErrors, 100 * time.Millisecond},
		{l.readNothing, time.Second},
	}
	for i, habit := range habits {
		random := rand.New(rand.NewPCG(seed, uint64(1000+i)))
		l.running.Go(func() {
			// The first server gets half of it.
			for n := 0; ctx.Err() == nil; n++ {
				habit.act(servers[n%2*random.IntN(len(servers))], random)
				select {
				case <-ctx.Done():
				case <-time.After(habit.pause):
				}
			}
		})
	}
	return func() map[string]int {
		cancel()
		l.running.Wait()
		return l.seen
	}
}

func (l *loop) note(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen[strings.TrimSpace(what)]++
}

func (l *loop) call(ctx context.Context, c *client, server, arguments string) response {
	params := `{"name":"` + server + `__read","arguments":` + arguments + `}`
	return c.Do(ctx, http.MethodPost, c.Encode("", "tools/call", params), nil)
}

func (l *loop) flood(server string, _ *rand.Rand) {
	var burst sync.WaitGroup
	for range 120 {
		burst.Go(func() { l.note("flood " + l.call(l.ctx, l.modern, server, `{"sleepMs":150}`).Reason()) })
	}
	burst.Wait()
}

func (l *loop) abandonCall(server string, random *rand.Rand) {
	ctx, cancel := context.WithTimeout(l.ctx, time.Duration(random.IntN(20))*time.Millisecond)
	defer cancel()
	if l.call(ctx, []*client{l.legacy, l.modern}[random.IntN(2)], server, `{"sleepMs":100}`).Err != nil {
		l.note("abandoned call")
	}
}

func (l *loop) abandonSession(server string, _ *rand.Rand) {
	c := *l.legacy
	c.Session = ""
	c.Session = c.Request("initialize", `{"protocolVersion":"`+mcptest.Legacy+`","capabilities":{}}`).Header.Get("Mcp-Session-Id")
	c.Request("logging/setLevel", `{"level":"error"}`)
	ctx, cancel := context.WithTimeout(l.ctx, 50*time.Millisecond)
	defer cancel()
	l.call(ctx, &c, server, "{}")
	l.note("abandoned session")
}

func (l *loop) causeErrors(server string, _ *rand.Rand) {
	var burst sync.WaitGroup
	for range 8 {
		burst.Go(func() { l.note("error " + l.call(l.ctx, l.legacy, server, `{"then":"500"}`).Reason()) })
	}
	burst.Wait()
	l.note("error " + l.call(l.ctx, l.legacy, server, `{"then":"500"}`).Reason())
}

// readNothing asks for a result that no socket's buffers hold, and leaves it unread for some seconds.
func (l *loop) readNothing(server string, _ *rand.Rand) {
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", strings.TrimPrefix(l.rig.front.URL, "http://"))
	if err != nil {
		return
	}
	_ = conn.(*net.TCPConn).SetReadBuffer(4 << 10)
	body := l.legacy.Encode("", "tools/call", `{"name":"`+server+`__read","arguments":{"size":5000000}}`)
	request, _ := http.NewRequestWithContext(l.ctx, http.MethodPost, l.rig.url, strings.NewReader(body))
	request.Header = inALoop()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Mcp-Session-Id", l.legacy.Session)
	if request.Write(conn) == nil {
		l.note("unread result")
	}
	l.running.Go(func() {
		defer conn.Close()
		select {
		case <-l.ctx.Done():
		case <-time.After(8 * time.Second):
		}
	})
}

func TestNoCallFailsBesideACallerInALoop(t *testing.T) {
	t.Parallel()
	const members, leastCalls = 6, 30
	servers := []string{"legacy", "modern", "child"}
	r := start(t, crowd(members)+tightLimits+"mcp_servers: {legacy: {%[2]s, %[1]s}, modern: {%[3]s, %[1]s}, child: {%[4]s, %[1]s}}",
		strings.Replace(tightPool, "max_sessions: 40", "max_sessions: 12", 1), mcptest.Start(t, "http", options{}).Config, mcptest.Start(t, "http", options{Modern: true}).Config,
		mcptest.Start(t, "stdio", options{}).Config+", isolation: shared")
	r.connect(client{Header: member(0)}).Names()
	stop := startLoop(r, servers, 1)

	// The members go on until the loop has met each limit, however slow the machine is.
	loopHasMetTheLimits := func() bool {
		return r.metric("requests_total", "overloaded") > 0 && r.metric("requests_total", "breaker_open") > 0 &&
			r.server("legacy").Pool.Sessions >= 11
	}
	deadline := time.Now().Add(time.Minute)
	var callers sync.WaitGroup
	for i := range members {
		c := r.connect(client{Header: member(i), Modern: i%2 == 0})
		random := rand.New(rand.NewPCG(1, uint64(i)))
		callers.Go(func() {
			c.Call("legacy__state", `{"set":"kept"}`)
			for n := 1; !t.Failed(); n++ {
				tag := fmt.Sprintf("call-%d-%d", i, n)
				size := []int{0, 0, 0, 200_000}[random.IntN(4)]
				got := c.Call(servers[random.IntN(len(servers))]+"__write", fmt.Sprintf(`{"tag":%q,"size":%d}`, tag, size))
				if strings.TrimRight(got.Text(), "x") != tag {
					t.Errorf("%s got %.300s", tag, fmt.Sprint(got))
				}
				if n >= leastCalls && loopHasMetTheLimits() {
					break
				}
				if time.Now().After(deadline) {
					t.Error("the loop has not met every limit")
				}
			}
			equal(t, "a member's state", c.Call("legacy__state", "{}").Text(), "kept")
		})
	}
	callers.Wait()
	t.Log(stop())
}
