package transport

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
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
	// writes has no buffer, so a message that the writer has not taken was provably not sent.
	writes chan write
	// unsent is the request that the child died before reading in full.
	unsent atomic.Int64
}

type write struct {
	id   int64 // 0 unless it is a request
	line []byte
}

// NewStdio returns a connection to the process that start will give it.
func NewStdio(start func(context.Context) (Process, error), limits wire.Limits, skipped func([]byte)) *Stdio {
	return &Stdio{mux: newMux(limits, skipped), start: start, writes: make(chan write)}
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
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-s.writes:
			n, err := s.process.Write(w.line)
			if err == nil {
				continue
			}
			if n < len(w.line)-len("\n") {
				s.unsent.Store(w.id)
			}
			s.tasks.Cancel(s.process.Ending())
			return
		}
	}
}

func (s *Stdio) enqueue(ctx context.Context, id int64, body []byte) error {
	wire.Flatten(body)
	if ctx.Err() == nil && s.Life().Err() == nil {
		select {
		case s.writes <- write{id, append(body, '\n')}:
			return nil
		case <-ctx.Done():
		case <-s.Life().Done():
		}
	}
	if ctx.Err() != nil {
		return NotSent(context.Cause(ctx))
	}
	return NotSent(context.Cause(s.Life()))
}

// RoundTrip implements Conn.
func (s *Stdio) RoundTrip(ctx context.Context, request *Request) (*wire.Message, error) {
	response, err := s.exchange(ctx, request.ID, func() error { return s.enqueue(ctx, request.ID, request.Body) })
	if err != nil && s.unsent.Load() == request.ID {
		err = NotSent(Details(err).Err)
	}
	return response, err
}

// Send implements Conn.
func (s *Stdio) Send(ctx context.Context, _ relay.Client, body []byte) error {
	return s.enqueue(ctx, 0, body)
}

// Close implements Conn.
func (s *Stdio) Close() {
	s.tasks.Cancel(ErrClosed)
	if s.process != nil {
		s.process.Stop()
	}
	s.tasks.Stop(ErrClosed)
}
