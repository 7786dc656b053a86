//go:build unix

package gateway_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

var (
	faultCalls = flag.Int("fault-calls", 5_000, "calls that the fault test makes")
	faultSeed  = flag.Uint64("fault-seed", 1, "seed of the fault test's choices")
)

// Not parallel, because it counts the whole process's goroutines, descriptors and children.
func TestEveryCallGetsItsOwnAnswerUnderFaults(t *testing.T) {
	goroutines, descriptors := goleak.IgnoreCurrent(), openDescriptors()
	t.Run("storm", storm)
	goleak.VerifyNone(t, goroutines)
	if runtime.GOOS == "linux" {
		mcptest.Eventually(t, "every descriptor is closed", func() bool { return openDescriptors() <= descriptors })
		equal(t, "children left", children(), nil)
	}
}

func openDescriptors() (n int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		// The runtime's poller comes with the first socket, and stays.
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); !strings.Contains(target, "[event") {
			n++
		}
	}
	return n
}

func children() (pids []int) {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		list, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(list)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}

func storm(t *testing.T) {
	const clients, callsPerFault = 24, 200
	callsPerDrop := min(300, 1+*faultCalls/100) // a short run needs enough of them too
	names := []string{"healthy", "http", "modern", "sse", "stdio"}
	servers := map[string]*mcptest.Server{
		"healthy": mcptest.Start(t, "http", options{Events: true}), "http": mcptest.Start(t, "http", options{}),
		"modern": mcptest.Start(t, "http", options{Modern: true}), "sse": mcptest.Start(t, "sse", options{}), "stdio": mcptest.Start(t, "stdio", options{}),
	}
	// Each edition gives one faulty upstream other settings, so that the reload replaces it.
	edition := func(n int) string {
		text := crowd(6) + tightLimits + "mcp_servers:\n  healthy: {" + servers["healthy"].Config + ", " + tightPool + "}\n"
		for i, name := range names[1:] {
			text += fmt.Sprintf("  %s: {%s, timeout: 0.3, connect_timeout: %d, breaker: {cooldown: 0.02}, reconnect: {max_backoff: 0.05, parked_interval: 0.1}}\n",
				name, servers[name].Config+map[string]string{"stdio": ", isolation: shared"}[name], 2+(n+i)/4)
		}
		return text
	}
	r := start(t, "%s", edition(0))
	r.connect(client{Header: member(0)}).Names()
	stopLoop := startLoop(r, names, *faultSeed)

	var next atomic.Int64
	due, outcomes := make(chan struct{}, 1), make([]map[string]int, clients)
	mayHaveRun := new(sync.Map) // by each write's tag, as its caller was told
	var callers, saboteur sync.WaitGroup
	saboteur.Go(func() {
		random, editions := rand.New(rand.NewPCG(*faultSeed, clients)), 0
		for range due {
			if name := names[1+random.IntN(4)]; random.IntN(4) == 0 {
				editions++
				equal(t, "reload", r.reload("%s", edition(editions)), nil)
			} else {
				sabotage(name, servers[name], random.IntN(3))
			}
		}
	})
	for i := range clients {
		c, random := r.connect(client{Header: member(i / 4), Modern: i%2 == 0, Capabilities: []string{"{}", able}[i/2%2]}), rand.New(rand.NewPCG(*faultSeed, uint64(i)))
		outcomes[i] = map[string]int{}
		callers.Go(func() {
			for n := next.Add(1); n <= int64(*faultCalls) && !t.Failed(); n = next.Add(1) {
				if n%callsPerFault == 0 {
					select {
					case due <- struct{}{}:
					default:
					}
				}
				name, tool, then, tag := names[random.IntN(len(names))], []string{"read", "write"}[random.IntN(2)], "", fmt.Sprint("call-", n)
				if name != "healthy" && random.IntN(callsPerDrop) == 0 {
					then = []string{"drop", "cut"}[random.IntN(2)]
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				got := c.Do(ctx, http.MethodPost, c.Encode(quote(tag), "tools/call", fmt.Sprintf(`{"name":"%s__%s","arguments":{"tag":%q,"then":%q}}`, name, tool, tag, then)), nil)
				cancel()
				reason := got.Reason()
				if textAt(got.Body, "id") != tag || (reason == "" && got.Text() != tag) || (reason != "" && name == "healthy") {
					t.Errorf("%s to %s got %+v", tag, name, got)
				}
				if outcomes[i][name+" "+reason]++; tool == "write" {
					mayHaveRun.Store(tag, reason == "" || strings.Contains(got.Text(), "may have taken effect"))
				}
			}
		})
	}
	callers.Wait()
	close(due)
	saboteur.Wait()
	t.Logf("the caller in a loop: %v", stopLoop())

	total := map[string]int{}
	for _, counts := range outcomes {
		for outcome, n := range counts {
			total[outcome] += n
		}
	}
	t.Logf("seed %d: %v", *faultSeed, total)
	c := r.connect(client{Header: member(0)})
	for name, server := range servers {
		mcptest.Eventually(t, name+" has recovered", func() bool { return c.Call(name+"__read", `{"tag":"ok"}`).Text() == "ok" })
		if name != "healthy" && (total[name+" "] == 0 || total[name+" outcome_unknown"] == 0) {
			t.Errorf("%s needs both successes and failures for the test to mean anything", name)
		}
		ran := map[string]bool{}
		for _, call := range server.Received("tools/call") {
			tag := textAt(call.Body, "params", "arguments", "tag")
			if told, isWrite := mayHaveRun.Load(tag); isWrite && (ran[tag] || told == false) {
				t.Errorf("the write %s ran on %s; it had run before: %v; its caller knows that it may have: %v", tag, name, ran[tag], told)
			}
			ran[tag] = true
		}
	}
}

// sabotage kills, hangs or restarts an upstream, and lets it come back.
func sabotage(name string, server *mcptest.Server, how int) {
	const outage = 400 * time.Millisecond
	switch {
	case name == "stdio":
		starts := server.Received("initialize")
		pid, _ := strconv.Atoi(starts[len(starts)-1].Session)
		signal := func(signal syscall.Signal) {
			// Only ever a child of this process, which the number may no longer be.
			for _, child := range children() {
				if child == pid {
					_ = syscall.Kill(pid, signal)
				}
			}
		}
		if how != 0 {
			signal(syscall.SIGKILL)
			return
		}
		signal(syscall.SIGSTOP)
		time.Sleep(outage)
		signal(syscall.SIGCONT)
	case how == 0:
		hung := make(chan struct{})
		server.Intercept(func(http.ResponseWriter, *http.Request, mcptest.Message) bool { <-hung; return false })
		time.Sleep(outage)
		server.Intercept(nil)
		close(hung)
	case how == 1:
		server.Crash()
		time.Sleep(outage / 8)
		server.Restart()
	default:
		server.Forget()
	}
}
