package gateway

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file sends questions to old clients as requests, and takes their responses.

// streamGrace is how long a question waits for a session's stream, which a
// client opens only after its handshake.
const streamGrace = 500 * time.Millisecond

// questions holds the requests that old clients have not answered yet.
type questions struct {
	mu   sync.Mutex
	open map[runningKey]chan clientAnswer
}

type clientAnswer struct {
	body []byte
	err  error
}

func tooManyHeld() error {
	return fault.New(fault.Overloaded, "Too many calls are waiting for their clients' answers. Retry later.").
		After(time.Second).Because("limits.held_calls is reached")
}

func (qs *questions) add(key runningKey, limit int) chan clientAnswer {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if len(qs.open) >= limit {
		return nil
	}
	if qs.open == nil {
		qs.open = map[runningKey]chan clientAnswer{}
	}
	qs.open[key] = make(chan clientAnswer, 1)
	return qs.open[key]
}

// take returns nil if the question is not open, so that each is answered once.
func (qs *questions) take(key runningKey) chan clientAnswer {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	answered := qs.open[key]
	delete(qs.open, key)
	return answered
}

func (p *peer) askOldClient(ctx context.Context, q question) ([]byte, error) {
	key := runningKey{p.session, rand.Text() + p.g.replicaID()}
	answered := p.g.questions.add(key, p.g.current.Load().cfg.Limits.HeldCalls)
	if answered == nil {
		return nil, tooManyHeld()
	}
	defer p.g.questions.take(key)

	// An old client's call goes on when its connection drops, and is then reached on its session's stream.
	request := wire.Request(wire.String(key.id), q.method, q.params)
	send := func(message []byte) bool {
		return (p.connection != nil && p.connection.Err() == nil && p.out.Send(message)) || p.g.audience.streamOf(p.session).Send(message)
	}
	if !send(request) && (!task.Sleep(ctx, streamGrace) || !send(request)) {
		return nil, relay.ErrUnreachable
	}
	select {
	case a := <-answered:
		return a.body, a.err
	case <-ctx.Done():
		send(wire.Request(nil, string(mcp.MethodNotificationCancelled), wire.Encode(mcp.CancelledNotificationParams{RequestId: mcp.NewRequestId(key.id)})))
		return nil, context.Cause(ctx)
	}
}

// takeAnswer passes an old client's response to the question that it is for.
func (x *exchange) takeAnswer() answer {
	m := x.message
	if id := m.ID.Text(); len(id) > len(rand.Text()) {
		if a, done := x.atReplica(id[len(rand.Text()):]); done {
			return a
		}
	}
	answered := x.g.questions.take(runningKey{x.session.ID, m.ID.Text()})
	switch {
	case answered == nil:
		return invalid(http.StatusBadRequest, mcp.INVALID_PARAMS, "no request with this id is waiting for this session's answer; it may have expired")
	case m.Error.Exists():
		answered <- clientAnswer{err: wire.ErrorOf(m.Error)}
	default:
		answered <- clientAnswer{body: m.Result.Copy()}
	}
	return answer{status: http.StatusAccepted}
}
