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
	// onSkipped is called with text that is not a message.
	onSkipped   func(text []byte)
	unsolicited Handler

	mu      sync.Mutex
	pending map[int64]pendingRequest
	tick    chan struct{}
	// starvedAt is when the reader was last seen waiting for room.
	starvedAt time.Time
}

// pendingRequest is a request that waits for its response.
type pendingRequest struct {
	done   chan result
	caller string
	sentAt time.Time
}

type result struct {
	response *wire.Message
	err      error
}

func newMux(limits wire.Limits, onSkipped func([]byte)) *mux {
	return &mux{goroutines: task.NewGroup(), limits: limits, onSkipped: onSkipped, pending: map[int64]pendingRequest{}}
}

// Traits implements Conn.
func (m *mux) Traits() Traits { return Traits{} }

// EndHandshake implements Conn. The shared stream is itself a session.
func (m *mux) EndHandshake(string) (stateful bool) { return true }

// Context implements Conn.
func (m *mux) Context() context.Context { return m.goroutines.Context() }

// sendAndWait calls send and waits for the request's response.
func (m *mux) sendAndWait(ctx context.Context, request *Request, send func() error) (*wire.Message, error) {
	done := make(chan result, 1)
	pending := pendingRequest{done: done, caller: request.From.ShareKey(), sentAt: time.Now()}
	m.mu.Lock()
	m.pending[request.ID] = pending
	m.mu.Unlock()

	err := send()
	if err == nil {
		select {
		case r := <-done:
			return r.response, r.err
		case <-m.sharedTick():
		}
		select {
		case r := <-done:
			return r.response, r.err
		case <-ctx.Done():
			err = connectionError(context.Cause(ctx))
		case <-m.Context().Done():
			err = connectionError(context.Cause(m.Context()))
		}
	}
	// The upstream may well have answered, and is not to blame.
	if ctx.Err() != nil && !Details(err).NotRun && m.isStarved() {
		err = badReply(wire.ErrNoRoom)
	}
	// A response that came in the same moment still counts.
	m.complete(request.ID, result{err: err})
	r := <-done
	return r.response, r.err
}

// sharedTick returns a channel that is closed within task.Quick. All waiting requests
// share the channel, so a quick request needs no timer and watches no context.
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
func (m *mux) complete(id int64, r result) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	pending, waiting := m.pending[id]
	if waiting {
		delete(m.pending, id)
		r.response.ChargeTo(pending.caller)
		pending.done <- r
	}
	return waiting
}

// receive takes over one line or event. limitErr is the size limit that the text exceeded, if any.
func (m *mux) receive(text *wire.Buffer, limitErr error) {
	err := limitErr
	if err == nil {
		err = decode(text, m.limits, m.dispatch)
	}
	if err == nil {
		return
	}
	defer text.Release()
	if id, ok := wire.SalvageID(text.B); ok {
		wasWaiting := m.complete(id, result{err: badReply(err)})
		if wasWaiting {
			return
		}
	}
	m.onSkipped(text.B)
}

// dispatch takes over a message, and gives it to the request that it answers or to the unsolicited handler.
func (m *mux) dispatch(message *wire.Message) {
	if !message.IsResponse() {
		m.unsolicited(message)
		message.Release()
		return
	}
	id, ok := NumericID(message.ID)
	if !ok {
		m.onSkipped(message.Root.Raw())
		message.Release()
		return
	}
	wasWaiting := m.complete(id, result{response: message})
	if !wasWaiting {
		message.Release()
	}
}

// isSizeLimit reports whether err is a line or event that never ended within the limits.
func isSizeLimit(err error) bool {
	return errors.Is(err, wire.ErrTooLarge) || errors.Is(err, wire.ErrNoRoom) || errors.Is(err, wire.ErrNeverRoom)
}
