package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// mux pairs responses with requests where all of them share one stream.
type mux struct {
	goroutines *task.Group
	limits     wire.Limits
	// onSkipped hears of text that is not a message.
	onSkipped   func(text []byte)
	unsolicited Handler

	mu      sync.Mutex
	pending map[int64]chan result
	tick    chan struct{}
}

type result struct {
	response *wire.Message
	err      error
}

func newMux(limits wire.Limits, skipped func([]byte)) *mux {
	return &mux{goroutines: task.NewGroup(), limits: limits, onSkipped: skipped, pending: map[int64]chan result{}}
}

// Traits implements Conn.
func (m *mux) Traits() Traits { return Traits{} }

// EndHandshake implements Conn. The shared stream is itself a session.
func (m *mux) EndHandshake(string) (stateful bool) { return true }

// Context implements Conn.
func (m *mux) Context() context.Context { return m.goroutines.Context() }

// sendAndWait calls send and waits for the response with the given id.
func (m *mux) sendAndWait(ctx context.Context, id int64, send func() error) (*wire.Message, error) {
	done := make(chan result, 1)
	m.mu.Lock()
	m.pending[id] = done
	m.mu.Unlock()

	err := send()
	if err == nil {
		select {
		case o := <-done:
			return o.response, o.err
		case <-m.sharedTick():
		}
		select {
		case o := <-done:
			return o.response, o.err
		case <-ctx.Done():
			err = connectionError(context.Cause(ctx))
		case <-m.Context().Done():
			err = connectionError(context.Cause(m.Context()))
		}
	}
	// A response that came in the same moment still counts.
	m.complete(id, result{err: err})
	o := <-done
	return o.response, o.err
}

// sharedTick is closed within task.Quick. All who wait share it, so a quick request has no timer and watches no context.
func (m *mux) sharedTick() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tick == nil {
		m.tick = make(chan struct{})
		time.AfterFunc(task.Quick, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			close(m.tick)
			m.tick = nil
		})
	}
	return m.tick
}

// complete ends a request, and reports whether it was still waiting.
func (m *mux) complete(id int64, o result) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	done, waiting := m.pending[id]
	if waiting {
		delete(m.pending, id)
		done <- o
	}
	return waiting
}

// receive takes over one line or event. refused is the limit that it passed, if any.
func (m *mux) receive(text *wire.Buffer, refused error) {
	err := refused
	if err == nil {
		if err = decode(text, m.limits, m.dispatch); err == nil {
			return
		}
	}
	defer text.Release()
	if id, ok := wire.SalvageID(text.B); ok && m.complete(id, result{err: badReply(err)}) {
		return
	}
	m.onSkipped(text.B)
}

func (m *mux) dispatch(message *wire.Message) {
	if !message.IsResponse() {
		m.unsolicited(message)
	} else if id, ok := NumericID(message.ID); !ok {
		m.onSkipped(message.Root.Raw())
	} else if m.complete(id, result{response: message}) {
		return
	}
	message.Release()
}

// isSizeLimit reports whether err is a line or event that never ended within the limits.
func isSizeLimit(err error) bool {
	return errors.Is(err, wire.ErrTooLarge) || errors.Is(err, wire.ErrNoRoom) || errors.Is(err, wire.ErrNeverRoom)
}
