package gateway_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// cluster is three gateways on one Valkey. As a RoundTripper it sends each request to the next that is up.
type cluster struct {
	valkey    *mcptest.Valkey
	rigs      []*rig
	down      [3]atomic.Bool
	turn      atomic.Int32
	transport http.Transport
}

func startCluster(t *testing.T, format string, args ...any) *cluster {
	c := &cluster{valkey: mcptest.StartValkey(t)}
	t.Cleanup(c.transport.CloseIdleConnections)
	for range 3 {
		r := start(t, "listen: 127.0.0.1:0\nsecret_keys: %s\nstore: {url: %q}\n%s", strings.Repeat("k", 32), c.valkey.URL, fmt.Sprintf(format, args...))
		r.connect(client{Modern: true, Header: bearer(adminToken)}).Names()
		c.rigs = append(c.rigs, r)
	}
	for _, r := range c.rigs {
		mcptest.Eventually(t, "the replicas know each other", func() bool { return r.metric("replicas") == 3 })
	}
	return c
}

func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	i := int(c.turn.Add(1)) % 3
	for c.down[i].Load() {
		i = (i + 1) % 3
	}
	request.URL, _ = url.Parse(c.rigs[i].url)
	return c.transport.RoundTrip(request)
}

func (c *cluster) connect(settings client) *client {
	settings.HTTP = c
	return c.rigs[0].connect(settings)
}

func (c *cluster) kill(i int) {
	c.down[i].Store(true)
	c.rigs[i].front.sever()
	c.rigs[i].stop()
}

func (c *cluster) sum(name string, parts ...string) (sum float64) {
	for _, r := range c.rigs {
		sum += r.metric(name, parts...)
	}
	return sum
}

func TestAnyReplicaServesAnyRequest(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		all := startCluster(t, staff+"mcp_servers: {up: {%s}}", up.Config)
		c := all.connect(client{Modern: p.newClient, Header: bearer("alice-key"), Capabilities: elicits, Answer: func(_, _ string) string { return yes }})
		if stateless := p.newUpstream && p.transport == "http"; !stateless {
			c.Call("up__state", `{"set":"kept"}`)
			for range 3 {
				equal(t, "its state", c.Call("up__state", "{}").Text(), "kept")
			}
			equal(t, "another's state", all.connect(client{Modern: p.newClient, Header: bearer("bob-key")}).Call("up__state", "{}").Text(), "")
			equal(t, "calls counted", all.sum("requests_total", `tool="state"`), 5)
		}
		for range 2 {
			equal(t, "two rounds of questions", strings.Count(c.Call("up__ask", asking(form, form)).Text(), "approve"), 2)
			c.Names()
		}

		for i, uri := range []string{"file:///a", "file:///b", "file:///c"} {
			all.turn.Store(int32(i))
			stream := c.Listen(`{"resourceSubscriptions":["up+` + uri + `"]}`)
			if !p.newClient {
				equal(t, "subscribing", c.Request("resources/subscribe", `{"uri":"up+`+uri+`"}`).Code(), 0)
			}
			mcptest.Eventually(t, "an update", func() bool {
				c.Call("up__touch", `{"uri":"`+uri+`"}`)
				return len(stream.Heard("notifications/resources/updated")) > 0
			})
			contains(t, "the update", stream.Await("notifications/resources/updated"), "up+"+uri)
			stream.Stop()
		}
		if p.newClient {
			return
		}

		before := calls(up)
		slow := background(func() response {
			return c.Post(c.Encode("7", "tools/call", `{"name":"up__read","arguments":{"sleepMs":600000}}`))
		})
		awaitReceived(t, up, "tools/call", before+1)
		c.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`)
		equal(t, "the cancelled call", (<-slow).Body, "")
		c.Do(t.Context(), http.MethodDelete, "", nil)
		for range 3 {
			equal(t, "the ended session", c.Request("ping", "{}").Status, http.StatusNotFound)
		}
	}, "http", "stdio")
}

func TestWhenAnOwnerDiesOnlyItsOwnCallsFail(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	all := startCluster(t, "mcp_servers: {up: {%s}}", up.Config)
	old, modern := all.connect(client{}), all.connect(client{Modern: true, Capabilities: elicits, Answer: func(_, _ string) string { return yes }})
	onFirst := func(c *client, method, params string) response { all.turn.Store(2); return c.Request(method, params) }
	onFirst(old, "resources/subscribe", `{"uri":"up+file:///a"}`)
	ask := `{"name":"up__ask","arguments":` + asking(form)
	second := ask + "," + modern.Answers(onFirst(modern, "tools/call", ask+"}"))[1:]
	inFlight := background(func() response { return old.Call("up__write", `{"sleepMs":600000}`) })
	awaitReceived(t, up, "tools/call", 2)

	all.kill(0)
	equal(t, "the call in flight", (<-inFlight).Reason(), "outcome_unknown")
	equal(t, "the held call", modern.Request("tools/call", second).Reason(), "outcome_unknown")
	old.Call("up__state", `{"set":"new"}`)
	equal(t, "the next calls", old.Call("up__state", "{}").Text(), "new")
	stream := old.Listen("")
	mcptest.Eventually(t, "its subscription is back", func() bool { return old.Call("up__touch", `{"uri":"file:///a"}`).Text() != "0" })
	stream.Await("notifications/resources/updated")
}

func TestReplicasAgreeOnApprovalsPinsLimitsAndTheTrail(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true})
	all := startCluster(t, `rate_limits: [{match: up/tools/echo, rate: 2/d}]
mcp_servers: {up: {%s, %s, tools: {overrides: {change: {approval: never}}}}}`, up.Config, noWait)
	c := all.connect(client{Modern: true})
	id := approvalIn(all.rigs[0].connect(client{Modern: true}).Call("up__write", aWrite))
	equal(t, "approving on another", all.rigs[1].decide(id, "approve", adminToken), http.StatusOK)
	sideBySide(50, func(int) { c.Call("up__write", aWrite) })
	equal(t, "calls upstream", calls(up), 1)
	contains(t, "the trail on the third", all.rigs[2].trail("tool=write&limit=1000"), `"event":"decision"`, `"event":"send"`)

	var reasons []string
	for range 3 {
		reasons = append(reasons, c.Call("up__echo", "{}").Reason())
	}
	equal(t, "the rate limit", reasons, []string{"", "", "rate_limited"})

	c.Call("up__change", `{"add":`+mcptest.Tool("extra")+`}`)
	for _, r := range all.rigs {
		mcptest.Eventually(t, "the quarantine", func() bool { return r.server("up").Quarantined == 1 })
	}
	all.rigs[0].api(http.MethodPost, "pins/up/accept", adminToken)
	for range 3 {
		mcptest.Eventually(t, "the accepted tool", func() bool { return slices.Contains(c.Names(), "up__extra") })
	}
}

func TestPlainCallsNeedNoStoreAndGatedOnesFailClosedWithoutIt(t *testing.T) {
	t.Parallel()
	up, stateful := mcptest.Start(t, "http", options{Modern: true}), mcptest.Start(t, "http", options{})
	all := startCluster(t, "rate_limits: [{match: up/tools/echo, rate: 9/s}]\nmcp_servers: {up: {%s, %s}, old: {%s}}", up.Config, noWait, stateful.Config)
	c, old := all.connect(client{Modern: true}), all.connect(client{})
	asked := func() float64 {
		return all.sum("store_operations_total", `"get"`) + all.sum("store_operations_total", `"swap"`) + all.sum("store_operations_total", `"take"`)
	}
	before := asked()
	sideBySide(300, func(int) { c.Call("up__read", "{}") })
	if more := asked() - before; more >= 100 {
		t.Errorf("%v reads of the store during 300 plain calls", more)
	}
	all.rigs[0].approved(c, "up__write", aWrite)

	earlier := all.connect(client{})
	earlier.Call("old__state", `{"set":"earlier"}`)
	all.valkey.Stop()
	for _, r := range all.rigs {
		mcptest.Eventually(t, "the outage is noticed", func() bool { return r.metric("store_up") == 0 })
	}
	old.Call("old__state", `{"set":"kept"}`)
	for range 3 {
		equal(t, "a plain call", c.Call("up__read", aWrite).Text(), "ran")
		equal(t, "a limited call", c.Call("up__echo", "{}").Reason(), "")
		equal(t, "an old client's state", old.Call("old__state", "{}").Text(), "kept")
		equal(t, "the state of one whose lease only its owner has read", earlier.Call("old__state", "{}").Text(), "earlier")
		c.Names()
		c.Names()
		equal(t, "an approved call", c.Call("up__write", aWrite).Reason(), "unavailable")
		c.Names()
	}
	all.valkey.Start()
	mcptest.Eventually(t, "the approved call", func() bool { return c.Call("up__write", aWrite).Text() == "ran" })
	equal(t, "that state afterwards", old.Call("old__state", "{}").Text(), "kept")
}

func TestReplicasShareALoginAndRefreshItOnce(t *testing.T) {
	t.Parallel()
	p, up := protected(t, mcptest.Habits{}, options{Modern: true})
	all := startCluster(t, "mcp_servers: {up: {%s, auth: oauth}}", up.Config)
	_, begun := all.rigs[0].api(http.MethodPost, "servers/up/login", adminToken)
	b := mcptest.NewBrowser(t, "")
	b.StopAt = "/oauth/callback"
	back := b.Open(textAt(begun, "url")).Header.Get("Location")
	contains(t, "the callback on another", b.Open(strings.Replace(back, all.rigs[0].front.URL, all.rigs[1].front.URL, 1)).Body, "is connected")
	for _, r := range all.rigs {
		mcptest.Eventually(t, "its tools", func() bool { return r.server("up").Tools > 0 })
	}
	p.Revoke(false)
	c := all.connect(client{Modern: true})
	sideBySide(30, func(int) { equal(t, "a call", c.Call("up__write", aWrite).Text(), "ran") })
	equal(t, "refreshes", len(p.Requests("refresh_token")), 1)
	all.rigs[2].api(http.MethodPost, "servers/up/logout", adminToken)
	all.rigs[0].awaitState("up", relay.LoginRequired)
}

func TestAClientCannotPassForAReplica(t *testing.T) {
	t.Parallel()
	r := startCluster(t, staff).rigs[0]
	c := r.as("alice", true)
	for _, hop := range []string{"x", `{"a":"Bearer alice-key"}`} {
		equal(t, hop, c.Post(c.Encode("", "tools/list", "{}"), "Mcp-Gateway-Hop", hop).Status, http.StatusMisdirectedRequest)
	}
	equal(t, "news", mcptest.NewBrowser(t, "").Submit(r.front.URL+"/replicas/news", nil).Status, http.StatusMisdirectedRequest)
}

func TestAStoreThatLosesItsDataCostsNoOwnerItsLease(t *testing.T) {
	t.Parallel()
	all := startCluster(t, "mcp_servers: {up: {%s}}", mcptest.Start(t, "http", options{}).Config)
	c := all.connect(client{})
	c.Call("up__state", `{"set":"kept"}`)
	all.valkey.Do("FLUSHALL")
	mcptest.Eventually(t, "the lease is back", func() bool { return strings.Contains(all.valkey.Do("KEYS", "*"), "leases:session/") })
	for range 3 {
		equal(t, "the state", c.Call("up__state", "{}").Text(), "kept")
	}
}
