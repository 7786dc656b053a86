package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func progress(n int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"$TOKEN","progress":%d}}`, n)
}

func logMessage(level, text string) string {
	return `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"` + level + `","data":"` + text + `"}}`
}

func TestProgressReachesOnlyItsOwnCaller(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		r := front(t, p.upstream(t, options{}), "isolation: shared")
		var calls sync.WaitGroup
		for n := range 8 {
			c := r.connect(client{Modern: p.newClient})
			calls.Go(func() {
				got := c.Request("tools/call", `{"name":"up__notify","arguments":{"sleepMs":20,"send":[`+progress(n)+`]},"_meta":{"progressToken":`+big+`}}`)
				equal(t, "progress", got.Interim, []string{strings.Replace(progress(n), `"$TOKEN"`, big, 1)})
			})
		}
		calls.Wait()
	})
}

func TestLogsReachTheirCallerAtItsLevel(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := front(t, up)
		c := r.connect(client{Modern: p.newClient})
		params := `{"name":"up__notify","arguments":{"send":[` + logMessage("info", "routine") + "," + logMessage("critical", "on fire") + `]}`
		if p.newClient {
			equal(t, "with no level asked for", c.Request("tools/call", params+"}").Interim, nil)
			params += `,"_meta":{"io.modelcontextprotocol/logLevel":"warning"}`
		} else {
			equal(t, "a bad level", c.Request("logging/setLevel", `{"level":"loud"}`).Code(), -32602)
			c.Request("logging/setLevel", `{"level":"warning"}`)
		}
		equal(t, "logs", c.Request("tools/call", params+"}").Interim, []string{logMessage("critical", "on fire")})
		if p.newClient && !p.newUpstream {
			contains(t, "the level of a session that others use too", up.Received("logging/setLevel")[0].Body, "debug")
		}
		told := fmt.Sprint(up.Received("logging/setLevel"), up.Received("tools/call"))
		contains(t, "what the upstream was told", told, map[bool]string{true: `logLevel":"warning"`, false: `"level":"`}[p.newUpstream])
		contains(t, "the gateway's log", r.logged(), `level=ERROR msg="upstream log" server=up logger="" text="on fire"`, "level=INFO msg=\"upstream log\"")
	})
}

func TestLogsOfASharedChildGoToNoClient(t *testing.T) {
	t.Parallel()
	r := front(t, mcptest.Start(t, "stdio", options{}), "isolation: shared")
	equal(t, "logs", r.connect(client{}).Call("up__notify", `{"send":[`+logMessage("error", "whose")+`]}`).Interim, nil)
	contains(t, "the gateway's log", r.logged(), "whose")
}

func TestCancellationReachesTheUpstreamUnderItsOwnID(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		r := front(t, up)
		c, other := r.connect(client{Modern: p.newClient}), r.connect(client{})
		ctx, disconnect := context.WithCancel(t.Context())
		defer disconnect()
		call := c.Encode(`"mine"`, "tools/call", `{"name":"up__write","arguments":`+newLatch(t).arguments()+`}`)
		done := background(func() response { return c.Do(ctx, http.MethodPost, call, nil) })
		id := string(awaitReceived(t, up, "tools/call", 1)[0].Message.ID)

		const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"mine"}}`
		other.Post(cancel)
		equal(t, "in flight after another session's cancel", r.server("up").Pool.InFlight, 1)
		if p.newClient {
			disconnect()
		} else {
			c.Post(cancel)
		}
		equal(t, "the response", (<-done).Body, "")
		signal := map[bool]string{true: "(disconnected)", false: "notifications/cancelled"}[p.newUpstream && p.transport == "http"]
		equal(t, "the id", at(awaitReceived(t, up, signal, 1)[0].Body, "params", "requestId"), id)
		mcptest.Eventually(t, "it is counted", func() bool { return r.metric("requests_total", `outcome="cancelled"`) == 1 })
	})
}

func TestAnOldClientsDisconnectCancelsNothing(t *testing.T) {
	t.Parallel()
	up, gate := mcptest.Start(t, "http", options{}), newLatch(t)
	r := front(t, up)
	c := r.connect(client{})
	ctx, disconnect := context.WithCancel(t.Context())
	done := background(func() response {
		return c.Do(ctx, http.MethodPost, c.Encode("", "tools/call", `{"name":"up__write","arguments":`+gate.arguments()+`}`), nil)
	})
	awaitReceived(t, up, "tools/call", 1)
	disconnect()
	<-done
	c.Call("up__read", `{"sleepMs":50}`)
	gate.open()
	mcptest.Eventually(t, "the write finished", func() bool { return r.metric("requests_total", `tool="write"`, `outcome="ok"`) == 1 })
}
