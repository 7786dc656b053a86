package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var errExited = errors.New("the child exited")

// pipeProcess is a Process whose far ends the test holds.
type pipeProcess struct {
	io.Reader
	io.Writer
	stdin  *io.PipeReader
	stdout *io.PipeWriter
	lines  *bufio.Reader // of stdin

	skipped, unsolicited chan string
}

func (p *pipeProcess) ExitError() error { return errExited }

func (p *pipeProcess) Stop() {
	p.stdin.Close()
	p.stdout.Close()
}

func (p *pipeProcess) readLine() string {
	line, _ := p.lines.ReadString('\n')
	return strings.TrimSuffix(line, "\n")
}

func (p *pipeProcess) writeLine(line string) { fmt.Fprintln(p.stdout, line) }

// withStdio runs a test on fake time, with an open connection.
func withStdio(t *testing.T, test func(t *testing.T, conn *Stdio, child *pipeProcess)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		child := &pipeProcess{skipped: make(chan string, 8), unsolicited: make(chan string, 8)}
		child.stdin, child.Writer = io.Pipe()
		child.Reader, child.stdout = io.Pipe()
		child.lines = bufio.NewReader(child.stdin)

		start := func(context.Context) (Process, error) { return child, nil }
		conn := NewStdio(start, testLimits, func(text []byte) { child.skipped <- string(text) })
		defer conn.Close()
		if err := conn.Open(t.Context(), func(m *wire.Message) { child.unsolicited <- m.Method }); err != nil {
			t.Fatal(err)
		}
		test(t, conn, child)
	})
}

func TestStdioPairsResponsesThatComeOutOfOrder(t *testing.T) {
	withStdio(t, func(t *testing.T, conn *Stdio, child *pipeProcess) {
		first := startRoundTrip(t.Context(), conn, newRequest(1))
		child.readLine()
		second := startRoundTrip(t.Context(), conn, newRequest(2))
		child.readLine()

		child.writeLine(`{"jsonrpc":"2.0","id":"2","result":"quoted id"}`)
		child.writeLine("[" + progress + "," + responseText(1, "in a batch") + "]")
		expect(t, "first", <-first, outcome{Result: "in a batch"})
		expect(t, "second", <-second, outcome{Result: "quoted id"})
		expect(t, "unsolicited", <-child.unsolicited, "notifications/progress")
	})
}

func TestStdioSkipsTextThatIsNotAMessage(t *testing.T) {
	withStdio(t, func(t *testing.T, conn *Stdio, child *pipeProcess) {
		done := startRoundTrip(t.Context(), conn, newRequest(1))
		child.readLine()
		child.writeLine("Server started")
		child.writeLine(responseText(1, "ok"))
		expect(t, "outcome", <-done, outcome{Result: "ok"})
		expect(t, "skipped", <-child.skipped, "Server started")
	})
}

func TestAnOversizedLineFailsOnlyItsOwnRequest(t *testing.T) {
	withStdio(t, func(t *testing.T, conn *Stdio, child *pipeProcess) {
		large := startRoundTrip(t.Context(), conn, newRequest(1))
		child.readLine()
		small := startRoundTrip(t.Context(), conn, newRequest(2))
		child.readLine()

		child.writeLine(responseText(1, strings.Repeat("x", testLimits.Bytes)))
		child.writeLine(responseText(2, "ok"))
		expect(t, "large", <-large, outcome{Reason: fault.TooLarge})
		expect(t, "small", <-small, outcome{Result: "ok"})
	})
}

func TestStdioWritesQueuedMessagesWholeAndInOrder(t *testing.T) {
	withStdio(t, func(t *testing.T, conn *Stdio, child *pipeProcess) {
		long := `"` + strings.Repeat("x", 2*batchBytes) + `"`
		bodies := []string{"1", "2", long, "3", long, long, "4"}
		for _, body := range bodies {
			go func() { expect(t, "Send", conn.Send(t.Context(), relay.Client{}, []byte(body)), nil) }()
			synctest.Wait()
		}
		for i, want := range bodies {
			if got := child.readLine(); got != want {
				t.Errorf("line %d: %.20s (%d bytes), want %.20s (%d bytes)", i, got, len(got), want, len(want))
			}
		}
		synctest.Wait()
	})
}

func TestOnlyARequestThatADeadChildHadReadMayHaveRun(t *testing.T) {
	withStdio(t, func(t *testing.T, conn *Stdio, child *pipeProcess) {
		read := startRoundTrip(t.Context(), conn, newRequest(1))
		child.readLine()
		unread := startRoundTrip(t.Context(), conn, newRequest(2))
		synctest.Wait()

		child.stdin.Close()
		expect(t, "read", <-read, outcome{Reason: fault.Unavailable})
		expect(t, "unread", <-unread, outcome{Reason: fault.Unavailable, NotRun: true})
		expectRoundTrip(t, conn, newRequest(3), outcome{Reason: fault.Unavailable, NotRun: true})
		expect(t, "cause", context.Cause(conn.Context()), errExited)
	})
}

func TestCancellingWithdrawsAQueuedLineButFinishesAStartedLine(t *testing.T) {
	withStdio(t, func(t *testing.T, conn *Stdio, child *pipeProcess) {
		ctx, cancel := context.WithCancel(t.Context())
		started := startRoundTrip(ctx, conn, newRequest(1))
		synctest.Wait()
		queued := startRoundTrip(ctx, conn, newRequest(2))
		synctest.Wait()

		cancel()
		expect(t, "started", <-started, outcome{Reason: fault.Unavailable})
		expect(t, "queued", <-queued, outcome{Reason: fault.Unavailable, NotRun: true})

		next := startRoundTrip(t.Context(), conn, newRequest(3))
		expect(t, "first line", child.readLine(), requestText(1))
		expect(t, "second line", child.readLine(), requestText(3))
		child.writeLine(responseText(1, "too late"))
		child.writeLine(responseText(3, "ok"))
		expect(t, "next", <-next, outcome{Result: "ok"})
	})
}
