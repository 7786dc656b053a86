package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Process is the far end of a Stdio connection.
type Process interface {
	// Read reads the process's stdout, and fails soon after the process ends. Write writes to its stdin.
	io.ReadWriter
	// ExitError says how the process ended, once Read or Write has failed.
	ExitError() error
	// Stop ends the process, and makes Read and Write return.
	Stop()
}

// Stdio speaks one message a line with a child process.
type Stdio struct {
	*mux
	start   func(context.Context) (Process, error)
	process Process
	queue   chan *queuedLine
}

// queuedLine is one line for the child.
type queuedLine struct {
	text []byte
	// claimed is set either by writeLoop, or by a caller that withdraws the line.
	// A caller that sets claimed first knows that the line was not sent.
	claimed atomic.Bool
	// truncated is set if the child died before it could read the line in full.
	truncated atomic.Bool
	// dequeued, unless nil, is closed when writeLoop claims the line.
	dequeued chan struct{}
}

// claim reports whether the caller is the first to claim the line.
func (l *queuedLine) claim() bool { return l.claimed.CompareAndSwap(false, true) }

const (
	maxQueuedLines = 64
	// batchBytes is the size up to which lines are joined into one write.
	batchBytes = 32 << 10
)

// NewStdio returns a connection to the process that start returns when the connection is opened.
func NewStdio(start func(context.Context) (Process, error), limits wire.Limits, onSkipped func([]byte)) *Stdio {
	return &Stdio{mux: newMux(limits, onSkipped), start: start, queue: make(chan *queuedLine, maxQueuedLines)}
}

// Open implements Conn.
func (s *Stdio) Open(ctx context.Context, unsolicited Handler) error {
	process, err := s.start(ctx)
	if err != nil {
		return err
	}
	s.process = process
	s.unsolicited = unsolicited
	s.goroutines.Go(s.writeLoop)
	s.goroutines.Go(s.readLoop)
	return nil
}

func (s *Stdio) readLoop(context.Context) {
	lines := wire.NewLineReader(s.process, s.readerLimits())
	defer lines.Release()
	for {
		line, err := lines.Next()
		switch {
		case line == nil && isSizeLimit(err):
			s.goroutines.Cancel(badReply(err))
			return
		case line == nil:
			s.goroutines.Cancel(s.process.ExitError())
			return
		case len(bytes.TrimSpace(line.B)) == 0, lines.Ended() && !json.Valid(line.B):
			line.Release()
		default:
			s.receive(line, err)
		}
	}
}

// writeLoop finishes every line that it starts, even if the line's caller has left: half
// a line would garble the next caller's.
func (s *Stdio) writeLoop(ctx context.Context) {
	var b batch
	for {
		select {
		case <-ctx.Done():
			return
		case line := <-s.queue:
			runtime.Gosched() // calls that are about to send then share one system call
			b.add(line)
		}
		for !b.full() && len(s.queue) > 0 {
			b.add(<-s.queue)
		}
		if err := b.writeTo(s.process); err != nil {
			s.goroutines.Cancel(s.process.ExitError())
			return
		}
		b.reset()
	}
}

// batch is the lines that are written together: short lines, joined, and then at most one long line.
type batch struct {
	lines  []*queuedLine
	joined []byte
	long   []byte // not copied into joined
}

// add claims a line for the batch, unless its caller has withdrawn the line.
func (b *batch) add(line *queuedLine) {
	claimed := line.claim()
	if !claimed {
		return
	}
	b.lines = append(b.lines, line)
	if line.dequeued != nil {
		close(line.dequeued)
	}
	if len(line.text) > batchBytes {
		b.long = line.text
	} else {
		b.joined = append(b.joined, line.text...)
	}
}

func (b *batch) full() bool { return b.long != nil || len(b.joined) >= batchBytes }

func (b *batch) reset() {
	clear(b.lines)
	b.lines = b.lines[:0]
	b.joined = b.joined[:0]
	b.long = nil
}

// writeTo writes the batch. After a failure, the lines that were not written in full are marked as truncated.
func (b *batch) writeTo(w io.Writer) error {
	n, err := w.Write(b.joined)
	if err == nil && b.long != nil {
		n, err = w.Write(b.long)
		n += len(b.joined)
	}
	if err == nil {
		return nil
	}
	for _, line := range b.lines {
		line.truncated.Store(n < len(line.text)-len("\n"))
		n -= len(line.text)
	}
	return err
}

func (s *Stdio) enqueue(ctx context.Context, line *queuedLine, body []byte) error {
	wire.Flatten(body)
	body = append(body, '\n')
	line.text = body
	if ctx.Err() != nil || s.Context().Err() != nil {
		return s.notSent(ctx)
	}
	// While the queue has room, ctx.Done is not called, which would start the call's timer.
	select {
	case s.queue <- line:
		return nil
	default:
	}
	select {
	case s.queue <- line:
		return nil
	case <-ctx.Done():
	case <-s.Context().Done():
	}
	return s.notSent(ctx)
}

func (s *Stdio) notSent(ctx context.Context) error {
	return NotSent(cmp.Or(context.Cause(ctx), context.Cause(s.Context())))
}

// RoundTrip implements Conn.
func (s *Stdio) RoundTrip(ctx context.Context, request *Request) (*wire.Message, error) {
	line := new(queuedLine)
	response, err := s.sendAndWait(ctx, request, func() error { return s.enqueue(ctx, line, request.Body) })
	if err == nil {
		return response, nil
	}
	withdrawn := line.claim()
	if withdrawn || line.truncated.Load() {
		return nil, NotSent(Details(err).Err)
	}
	return nil, err
}

// Send implements Conn.
func (s *Stdio) Send(ctx context.Context, _ relay.Client, body []byte) error {
	line := &queuedLine{dequeued: make(chan struct{})}
	if err := s.enqueue(ctx, line, body); err != nil {
		return err
	}
	select {
	case <-line.dequeued:
	case <-ctx.Done():
	case <-s.Context().Done():
	}
	withdrawn := line.claim()
	if withdrawn {
		return s.notSent(ctx)
	}
	return nil
}

// Close implements Conn.
func (s *Stdio) Close() {
	s.goroutines.Cancel(ErrClosed)
	if s.process != nil {
		s.process.Stop()
	}
	s.goroutines.Stop(ErrClosed)
}
