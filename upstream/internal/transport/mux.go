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
	tasks  *task.Group
	limits wire.Limits
	// skipped hears of text that is not a message.
	skipped     func(text []byte)
	unsolicited Handler

	mu      sync.Mutex
	pending map[int64]chan outcome
	tick    chan struct{}
}

type outcome struct {
	response *wire.Message
	err      error
}

func newMux(limits wire.Limits, skipped func([]byte)) *mux {
	return &mux{tasks: task.NewGroup(), limits: limits, skipped: skipped, pending: map[int64]chan outcome{}}
}

// Traits implements Conn.
func (m *mux) Traits() Traits { return Traits{} }

// EndHandshake implements Conn. The shared stream is itself a session.
func (m *mux) EndHandshake(string) (stateful bool) { return true }

// Life implements Conn.
func (m *mux) Life() context.Context { return m.tasks.Context() }

// exchange calls send and waits for the response with the given id.
func (m *mux) exchange(ctx context.Context, id int64, send func() error) (*wire.Message, error) {
	done := make(chan outcome, 1)
	m.mu.Lock()
	m.pending[id] = done
	m.mu.Unlock()

	err := send()
	if err == nil {
		select {
		case o := <-done:
			return o.response, o.err
		case <-m.soon():
		}
		select {
		case o := <-done:
			return o.response, o.err
		case <-ctx.Done():
			err = broken(context.Cause(ctx))
		case <-m.Life().Done():
			err = broken(context.Cause(m.Life()))
		}
	}
	// A response that came in the same moment still counts.
	m.settle(id, outcome{err: err})
	o := <-done
	return o.response, o.err
}

// soon is closed within task.Quick. All who wait share it, so a quick request has no timer and watches no context.
func (m *mux) soon() <-chan struct{} {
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

// settle ends a request, and reports whether it was still waiting.
func (m *mux) settle(id int64, o outcome) bool {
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
		if err = decode(text, m.limits, m.take); err == nil {
			return
		}
	}
	defer text.Release()
	if id, ok := wire.SalvageID(text.B); ok && m.settle(id, outcome{err: unreadable(err)}) {
		return
	}
	m.skipped(text.B)
}

func (m *mux) take(message *wire.Message) {
	if !message.IsResponse() {
		m.unsolicited(message)
	} else if id, ok := NumericID(message.ID); !ok {
		m.skipped(message.Root.Raw())
	} else if m.settle(id, outcome{response: message}) {
		return
	}
	message.Release()
}

// isLimit reports whether err is a line or event that never ended within the limits.
func isLimit(err error) bool {
	return errors.Is(err, wire.ErrTooLarge) || errors.Is(err, wire.ErrNoRoom) || errors.Is(err, wire.ErrNeverRoom)
}
