package gateway_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// slowLink is a relay to a store, which holds up each command.
type slowLink struct {
	url   string
	delay atomic.Int64
}

func startSlowLink(t *testing.T, port string) *slowLink {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	link := &slowLink{url: "redis://" + listener.Addr().String()}
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { link.relay(t, from, port) })
		}
	})
	return link
}

func (l *slowLink) relay(t *testing.T, from net.Conn, port string) {
	defer from.Close()
	to, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port)
	if err != nil {
		return
	}
	var answers sync.WaitGroup
	defer answers.Wait()
	defer to.Close()
	answers.Go(func() { _, _ = io.Copy(from, to) })
	for buffer := make([]byte, 1<<20); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		time.Sleep(time.Duration(l.delay.Load()))
		_, _ = to.Write(buffer[:n])
	}
}

func TestPlainCallsDoWithoutASlowStoreAndGatedOnesWaitForIt(t *testing.T) {
	t.Parallel()
	link := startSlowLink(t, mcptest.StartValkey(t).Port)
	up, stateful := mcptest.Start(t, "http", options{Modern: true}), mcptest.Start(t, "http", options{})
	var rigs []*rig
	for range 2 {
		r := start(t, `listen: 127.0.0.1:0
secret_keys: %032d
store: {url: %q}
rate_limits: [{match: up/tools/echo, rate: 2/d}]
mcp_servers: {up: {%s, %s}, legacy: {%s}}`, 0, link.url, up.Config, noWait, stateful.Config)
		r.connect(client{Modern: true}).Names()
		rigs = append(rigs, r)
	}
	a, b := rigs[0], rigs[1]
	mcptest.Eventually(t, "the replicas know each other", func() bool { return a.metric("replicas")+b.metric("replicas") == 4 })
	modern := a.connect(client{Modern: true})
	a.approved(modern, "up__write", aWrite)

	link.delay.Store(int64(200 * time.Millisecond))
	mcptest.Eventually(t, "it is noticed", func() bool { return a.metric("store_slow")+b.metric("store_slow") == 2 })
	legacy := a.connect(client{})
	onB := func(method, params string) response {
		legacy.URL = b.url
		defer func() { legacy.URL = a.url }()
		return legacy.Request(method, params)
	}
	asked := func() float64 {
		return a.metric("store_operations_total", `"get"`) + a.metric("store_operations_total", `"take"`)
	}
	before := asked()
	legacy.Call("legacy__state", `{"set":"kept"}`)
	const readState = `{"name":"legacy__state","arguments":{}}`
	equal(t, "the state through the other replica", onB("tools/call", readState).Text(), "kept")
	limited := 0
	for range 30 {
		if legacy.Call("up__echo", "{}").Reason() == "rate_limited" {
			limited++
		}
	}
	equal(t, "calls over the limit", limited, 28)
	if more := asked() - before; more >= 15 { // pins are read in the background
		t.Errorf("%v operations on the store during 30 plain calls", more)
	}

	equal(t, "ending a session", legacy.Do(t.Context(), http.MethodDelete, "", nil).Status, http.StatusOK)
	equal(t, "the ended session", legacy.Request("ping", "{}").Status, http.StatusNotFound)
	equal(t, "the ended session on the other replica", onB("ping", "{}").Status, http.StatusNotFound)
	equal(t, "an approved call", modern.Call("up__write", aWrite).Text(), "ran")

	link.delay.Store(0)
	mcptest.Eventually(t, "it is quick again", func() bool { return a.metric("store_slow") == 0 })
	if lines := strings.Count(a.logged(), "the store is slow"); lines < 1 || lines > 2 { // a busy machine may add one
		t.Errorf("%d lines say that the store is slow", lines)
	}
	lacks(t, "the log", a.logged(), "the store is down", "stopped answering")
}

func TestWithADamagedStateFilePlainCallsGoOnAndGatesAndPinsStayShut(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Modern: true})
	r := start(t, "mcp_servers: {pinned: {%[1]s, %[2]s}, up: {%[1]s, tools: {overrides: {write: {approval: always}}}, approval: {wait: 0}}}",
		up.Config, noWait)
	r.approved(r.connect(client{Modern: true}), "up__write", aWrite)
	r.stop()
	path := filepath.Join(filepath.Dir(r.path), "state", "state.db")
	content, _ := os.ReadFile(path)
	clear(content[2*os.Getpagesize():])
	mcptest.WriteFile(t, filepath.Dir(path), "state.db", string(content))

	r.run()
	c := r.connect(client{})
	equal(t, "a plain call", c.Call("up__read", aWrite).Text(), "ran")
	equal(t, "the approved call", c.Call("up__write", aWrite).Reason(), "unavailable")
	equal(t, "a pinned tool", c.Call("pinned__read", aWrite).Reason(), "quarantined")
	equal(t, "store_up", r.metric("store_up"), 0)
	contains(t, "the log", r.logged(), path, "restore the file from a backup")
}
