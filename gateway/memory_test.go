//go:build unix

package gateway_test

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// smallBuffers keeps the kernel from taking a whole reply on behalf of a client that reads nothing.
func smallBuffers(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 16<<10)
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10)
	})
}

// narrowFront serves the gateway on another port, with small socket buffers, and returns a way to connect to it.
func (r *rig) narrowFront() (dial func() net.Conn) {
	socket, err := (&net.ListenConfig{Control: smallBuffers}).Listen(r.t.Context(), "tcp", "127.0.0.1:0")
	check(r.t, err)
	r.t.Cleanup(listenOn(socket.(*net.TCPListener), r.gateway, slog.New(slog.DiscardHandler)).close)
	return func() net.Conn {
		conn, err := (&net.Dialer{Control: smallBuffers}).DialContext(r.t.Context(), "tcp", socket.Addr().String())
		check(r.t, err)
		r.t.Cleanup(func() { conn.Close() })
		check(r.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
		return conn
	}
}

// rawCall is a modern client's call of a tool, as HTTP.
func rawCall(c *client, tool, arguments string) string {
	body := c.Encode("", "tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`)
	return fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\nContent-Type: application/json\r\n"+
		"Mcp-Protocol-Version: %s\r\nMcp-Method: tools/call\r\nMcp-Name: %s\r\nContent-Length: %d\r\n\r\n%s",
		c.Header.Get("Authorization"), mcptest.Modern, tool, len(body), body)
}

// fetchTogether makes one call from each client at once, and checks that each gets a whole result.
func fetchTogether(t *testing.T, clients []*client, arguments string, size int) {
	var running sync.WaitGroup
	for i, c := range clients {
		running.Go(func() {
			if got := c.Call("up__write", arguments); len(got.Text()) != size {
				t.Errorf("call %d: %d %.300s", i, got.Status, got.Body)
			}
		})
	}
	running.Wait()
}

const sharedUpstream = "mcp_servers: {up: {%s, isolation: shared, supports_parallel_tool_calls: true, timeout: 25}}"

func TestAWriteGetsItsResultBesideACallerWhoReadsNothing(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"http", "sse", "stdio"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			up := mcptest.Start(t, transport, options{})
			r := start(t, twoUsers+"limits: {buffered_bytes: 1MiB}\n"+sharedUpstream, up.Config)
			alice, bob, dial := r.as("alice", true), r.as("bob", true), r.narrowFront()
			for range 7 {
				_, err := io.WriteString(dial(), rawCall(alice, "up__read", `{"size":200000}`))
				check(t, err)
			}
			awaitReceived(t, up, "tools/call", 7)
			time.Sleep(100 * time.Millisecond) // for her results to arrive
			// The first fits in the reserve. The second needs some of what she holds.
			for _, size := range []int{70_000, 400_000} {
				fetchTogether(t, []*client{bob}, fmt.Sprintf(`{"size":%d}`, size), size)
			}
		})
	}
}

func TestACallerWhoStopsUploadingIsTheOneRefused(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, twoUsers+"limits: {buffered_bytes: 1MiB}\n"+sharedUpstream, up.Config)
	alice, bob, dial := r.as("alice", true), r.as("bob", true), r.narrowFront()
	padded := func(size int) string { return `{"size":5,"pad":"` + strings.Repeat("x", size) + `"}` }
	refusals := make(chan string, 2)
	// The first takes less than half of the budget, so the second may take the overdraft.
	for _, size := range []int{240_000, 400_000} {
		conn := dial()
		_, err := io.WriteString(conn, rawCall(alice, "up__write", padded(size))[:200_000])
		check(t, err)
		go func() {
			text, _ := io.ReadAll(conn)
			refusals <- string(text)
		}()
	}
	fetchTogether(t, []*client{bob}, padded(300_000), 5)
	contains(t, "her answer", <-refusals, "503", "overloaded", "arriving too slowly")
	equal(t, "calls that ran", len(up.Received("tools/call")), 1)
}

func TestMoreLargeCallsThanFitAllGetTheirResults(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		r := start(t, twoUsers+"limits: {buffered_bytes: 400KiB}\n"+sharedUpstream, p.upstream(t, options{}).Config)
		var clients []*client
		for range 3 {
			clients = append(clients, r.as("alice", p.newClient), r.as("bob", p.newClient))
		}
		fetchTogether(t, clients, `{"size":200000,"pad":"`+strings.Repeat("x", 70_000)+`"}`, 200_000)
	})
}

func TestRepliesBetweenReplicasWaitForRoom(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	all := startCluster(t, twoUsers+"limits: {buffered_bytes: 400KiB}\nmcp_servers: {up: {%s, timeout: 25}}", up.Config)
	var clients []*client
	for range 12 {
		clients = append(clients, all.connect(client{Modern: true, Header: bearer("alice-key")}))
	}
	fetchTogether(t, clients, `{"size":300000,"sleepMs":50}`, 300_000)
}

func TestABatchLargerThanTheBudgetGetsEveryResult(t *testing.T) {
	t.Parallel()
	r := start(t, "limits: {buffered_bytes: 256KiB}\n"+sharedUpstream, mcptest.Start(t, "http", options{}).Config)
	c := r.connect(client{Version: "2025-03-26"})
	var calls []string
	for range 5 {
		calls = append(calls, c.Encode("", "tools/call", `{"name":"up__write","arguments":{"size":150000}}`))
	}
	body := c.Post("["+strings.Join(calls, ",")+"]", "Accept", "application/json").Body
	for i := range calls {
		equal(t, "a result's length", len(textAt(body, fmt.Sprint(i), "result", "content", "0", "text")), 150_000)
	}
}

func TestAHeldCallKeepsItsRoomAndAWriteWithNoRoomIsNotSaidToBeUnsent(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, "limits: {buffered_bytes: 512KiB}\nmcp_servers: {up: {%s, timeout: 1}}", up.Config)
	c, asker := r.connect(client{}), r.connect(client{Modern: true, Capabilities: elicits})
	refused := c.Call("up__write", `{"items":[`+strings.Repeat("0,", 30_000)+`0]}`)
	equal(t, "a short request whose index could never fit", refused.Status, http.StatusRequestEntityTooLarge)
	held := asker.Call("up__ask", `{"pad":"`+strings.Repeat("x", 220_000)+`","ask":[`+form+`]}`)
	equal(t, "the held call", textAt(held.Body, "result", "resultType"), "input_required")
	// A result that is not read takes the overdraft. Its client is the same caller, and is not evicted so soon.
	unread := r.narrowFront()()
	_, err := io.WriteString(unread, rawCall(r.connect(client{Modern: true}), "up__read", `{"size":200000}`))
	check(t, err)
	_, err = unread.Read(make([]byte, 1))
	check(t, err)

	var running sync.WaitGroup
	for range 3 {
		running.Go(func() { equal(t, "a read", c.Call("up__read", `{"size":200000}`).Reason(), "overloaded") })
		running.Go(func() { equal(t, "a write", c.Call("up__write", `{"size":200000}`).Reason(), "outcome_unknown") })
	}
	running.Wait()
	equal(t, "a small call, which no breaker stops", c.Call("up__read", `{"tag":"small"}`).Text(), "small")
}

func TestBatchesWaitForRoomForTheirSmallAnswers(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := start(t, "limits: {buffered_bytes: 1MiB}\nmcp_servers: {up: {%[1]s}, clock: {%[2]s}}",
		up.Config, mcptest.Start(t, "http", options{}).Config)
	c := r.connect(client{Version: "2025-03-26"})
	// Each takes a quarter of the budget.
	var batches []<-chan response
	for range 6 {
		var items []string
		for range 5 {
			items = append(items, c.Encode("", "tools/call", `{"name":"up__read","arguments":`+gate.arguments()+`}`))
		}
		batches = append(batches, background(func() response { return c.Post("[" + strings.Join(items, ",") + "]") }))
	}
	awaitReceived(t, up, "tools/call", 20)
	c.Call("clock__read", `{"sleepMs":100}`)
	equal(t, "calls that have begun", calls(up), 20)
	gate.open()
	for _, batch := range batches {
		equal(t, "a batch's answers", strings.Count((<-batch).Body, "done"), 5)
	}
}
