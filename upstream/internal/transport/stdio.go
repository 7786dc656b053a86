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
	// Read gives its stdout, and ends soon after the process does. Write feeds its stdin.
	io.ReadWriter
	// ExitError says how it ended, once Read has failed.
	ExitError() error
	// Stop ends it, and makes Read and Write return.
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
	// claimed is set by the writer, or by a caller who withdraws the line first. One who does knows that it was not sent.
	claimed atomic.Bool
	// truncated is set if the child died before it could read the line in full.
	truncated atomic.Bool
	// dequeued, unless nil, is closed by the writer.
	dequeued chan struct{}
}

const maxQueuedLines, batchBytes = 64, 32 << 10

// NewStdio returns a connection to the process that start will give it.
func NewStdio(start func(context.Context) (Process, error), limits wire.Limits, skipped func([]byte)) *Stdio {
	return &Stdio{mux: newMux(limits, skipped), start: start, queue: make(chan *queuedLine, maxQueuedLines)}
}

// Open implements Conn.
func (s *Stdio) Open(ctx context.Context, unsolicited Handler) error {
	process, err := s.start(ctx)
	if err != nil {
		return err
	}
	s.process, s.unsolicited = process, unsolicited
	s.goroutines.Go(s.writeLoop)
	s.goroutines.Go(s.readLoop)
	return nil
}

func (s *Stdio) readLoop(context.Context) {
	lines := wire.NewLineReader(s.process, s.limits)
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

// writeLoop finishes every line that it starts, even if its caller has left: half
// a line would garble the next caller's.
func (s *Stdio) writeLoop(ctx context.Context) {
	var batch []*queuedLine
	var joined []byte
	for {
		var w *queuedLine
		select {
		case <-ctx.Done():
			return
		case w = <-s.queue:
		}
		runtime.Gosched() // calls that are about to send then share one system call
		for batch, joined = batch[:0], joined[:0]; w != nil; {
			if w.claimed.CompareAndSwap(false, true) {
				if batch = append(batch, w); w.dequeued != nil {
					close(w.dequeued)
				}
				if len(w.text) > batchBytes {
					break
				}
				joined = append(joined, w.text...)
			}
			if w = nil; len(joined) < batchBytes && len(s.queue) > 0 {
				w = <-s.queue
			}
		}
		if !s.flush(batch, joined, w) {
			return
		}
		clear(batch)
	}
}

// flush writes a batch: its short lines, joined, and then its long one, if it has one.
func (s *Stdio) flush(batch []*queuedLine, joined []byte, long *queuedLine) bool {
	n, err := s.process.Write(joined)
	if err == nil && long != nil {
		n, err = s.process.Write(long.text)
		n += len(joined)
	}
	if err == nil {
		return true
	}
	for _, w := range batch {
		w.truncated.Store(n < len(w.text)-len("\n"))
		n -= len(w.text)
	}
	s.goroutines.Cancel(s.process.ExitError())
	return false
}

func (s *Stdio) enqueue(ctx context.Context, w *queuedLine, body []byte) error {
	wire.Flatten(body)
	body = append(body, '\n')
	if w.text = body; ctx.Err() == nil && s.Context().Err() == nil {
		select {
		case s.queue <- w:
			return nil
		default:
		}
		select {
		case s.queue <- w:
			return nil
		case <-ctx.Done():
		case <-s.Context().Done():
		}
	}
	return s.notSent(ctx)
}

func (s *Stdio) notSent(ctx context.Context) error {
	return NotSent(cmp.Or(context.Cause(ctx), context.Cause(s.Context())))
}

// RoundTrip implements Conn.
func (s *Stdio) RoundTrip(ctx context.Context, request *Request) (*wire.Message, error) {
	w := new(queuedLine)
	response, err := s.sendAndWait(ctx, request.ID, func() error { return s.enqueue(ctx, w, request.Body) })
	if err != nil && (w.claimed.CompareAndSwap(false, true) || w.truncated.Load()) {
		err = NotSent(Details(err).Err)
	}
	return response, err
}

// Send implements Conn.
func (s *Stdio) Send(ctx context.Context, _ relay.Client, body []byte) error {
	w := &queuedLine{dequeued: make(chan struct{})}
	if err := s.enqueue(ctx, w, body); err != nil {
		return err
	}
	select {
	case <-w.dequeued:
	case <-ctx.Done():
	case <-s.Context().Done():
	}
	if w.claimed.CompareAndSwap(false, true) {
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
