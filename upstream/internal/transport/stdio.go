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
	// Ending says how it ended, once Read has failed.
	Ending() error
	// Stop ends it, and makes Read and Write return.
	Stop()
}

// Stdio speaks one message a line with a child process.
type Stdio struct {
	*mux
	start   func(context.Context) (Process, error)
	process Process
	writes  chan *write
}

// write is one line for the child.
type write struct {
	line []byte
	// begun is set by the writer, or by a caller who withdraws the line first. One who does knows that it was not sent.
	begun atomic.Bool
	// cut is set if the child died before it could read the line in full.
	cut atomic.Bool
	// taken, unless nil, is closed by the writer.
	taken chan struct{}
}

const queuedWrites, batchBytes = 64, 32 << 10

// NewStdio returns a connection to the process that start will give it.
func NewStdio(start func(context.Context) (Process, error), limits wire.Limits, skipped func([]byte)) *Stdio {
	return &Stdio{mux: newMux(limits, skipped), start: start, writes: make(chan *write, queuedWrites)}
}

// Open implements Conn.
func (s *Stdio) Open(ctx context.Context, unsolicited Handler) error {
	process, err := s.start(ctx)
	if err != nil {
		return err
	}
	s.process, s.unsolicited = process, unsolicited
	s.tasks.Go(s.write)
	s.tasks.Go(s.read)
	return nil
}

func (s *Stdio) read(context.Context) {
	lines := wire.NewLineReader(s.process, s.limits)
	defer lines.Release()
	for {
		line, err := lines.Next()
		switch {
		case line == nil && isLimit(err):
			s.tasks.Cancel(unreadable(err))
			return
		case line == nil:
			s.tasks.Cancel(s.process.Ending())
			return
		case len(bytes.TrimSpace(line.B)) == 0, lines.Ended() && !json.Valid(line.B):
			line.Release()
		default:
			s.receive(line, err)
		}
	}
}

// write finishes every line that it starts, even if its caller has left: half
// a line would garble the next caller's.
func (s *Stdio) write(ctx context.Context) {
	var batch []*write
	var joined []byte
	for {
		var w *write
		select {
		case <-ctx.Done():
			return
		case w = <-s.writes:
		}
		runtime.Gosched() // calls that are about to send then share one system call
		for batch, joined = batch[:0], joined[:0]; w != nil; {
			if w.begun.CompareAndSwap(false, true) {
				if batch = append(batch, w); w.taken != nil {
					close(w.taken)
				}
				if len(w.line) > batchBytes {
					break
				}
				joined = append(joined, w.line...)
			}
			if w = nil; len(joined) < batchBytes && len(s.writes) > 0 {
				w = <-s.writes
			}
		}
		if !s.flush(batch, joined, w) {
			return
		}
		clear(batch)
	}
}

// flush writes a batch: its short lines, joined, and then its long one, if it has one.
func (s *Stdio) flush(batch []*write, joined []byte, long *write) bool {
	n, err := s.process.Write(joined)
	if err == nil && long != nil {
		n, err = s.process.Write(long.line)
		n += len(joined)
	}
	if err == nil {
		return true
	}
	for _, w := range batch {
		w.cut.Store(n < len(w.line)-len("\n"))
		n -= len(w.line)
	}
	s.tasks.Cancel(s.process.Ending())
	return false
}

func (s *Stdio) enqueue(ctx context.Context, w *write, body []byte) error {
	wire.Flatten(body)
	body = append(body, '\n')
	if w.line = body; ctx.Err() == nil && s.Life().Err() == nil {
		select {
		case s.writes <- w:
			return nil
		default:
		}
		select {
		case s.writes <- w:
			return nil
		case <-ctx.Done():
		case <-s.Life().Done():
		}
	}
	return s.notSent(ctx)
}

func (s *Stdio) notSent(ctx context.Context) error {
	return NotSent(cmp.Or(context.Cause(ctx), context.Cause(s.Life())))
}

// RoundTrip implements Conn.
func (s *Stdio) RoundTrip(ctx context.Context, request *Request) (*wire.Message, error) {
	w := new(write)
	response, err := s.exchange(ctx, request.ID, func() error { return s.enqueue(ctx, w, request.Body) })
	if err != nil && (w.begun.CompareAndSwap(false, true) || w.cut.Load()) {
		err = NotSent(Details(err).Err)
	}
	return response, err
}

// Send implements Conn.
func (s *Stdio) Send(ctx context.Context, _ relay.Client, body []byte) error {
	w := &write{taken: make(chan struct{})}
	if err := s.enqueue(ctx, w, body); err != nil {
		return err
	}
	select {
	case <-w.taken:
	case <-ctx.Done():
	case <-s.Life().Done():
	}
	if w.begun.CompareAndSwap(false, true) {
		return s.notSent(ctx)
	}
	return nil
}

// Close implements Conn.
func (s *Stdio) Close() {
	s.tasks.Cancel(ErrClosed)
	if s.process != nil {
		s.process.Stop()
	}
	s.tasks.Stop(ErrClosed)
}
