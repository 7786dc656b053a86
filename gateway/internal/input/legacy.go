package input

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/share"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file sends questions to legacy clients as requests, and takes their responses.

const (
	// streamGrace is how long a question waits for a session's stream, which a client opens only after its handshake.
	streamGrace = 500 * time.Millisecond
	// randomIDSize is the length of a request id's random part. The id of the replica that asked follows it.
	randomIDSize = 26
)

// clientAnswer is a client's result, or why there is none.
type clientAnswer struct {
	body []byte
	err  error
}

func tooManyHeld() error {
	return fault.New(fault.Overloaded, "Too many calls are waiting for their clients' answers. Retry later.").
		After(time.Second).Because("the user's share of limits.held_calls is in use")
}

// CompleteElicitation tells a legacy client that a page of the gateway's own has served its purpose.
func (p *Peer) CompleteElicitation(id string) {
	params := wire.Trusted([]byte("{}"))
	params.Set("elicitationId", wire.String(id))
	p.send(wire.Request(nil, string(mcp.MethodNotificationElicitationComplete), params.Raw()))
}

// Elicit shows a legacy client a form or a page of the gateway's own, and returns the client's result.
func (p *Peer) Elicit(ctx context.Context, params []byte) ([]byte, error) {
	return p.askLegacyClient(ctx, question{method: string(mcp.MethodElicitationCreate), params: params})
}

func (p *Peer) askLegacyClient(ctx context.Context, q question) ([]byte, error) {
	s := p.service
	caller := p.client.ShareKey()
	if !s.clientRequests.places.TryTake(caller, 1) {
		return nil, tooManyHeld()
	}
	defer s.clientRequests.places.Release(caller, 1)
	key := requestKey{p.client.SessionID(), rand.Text()[:randomIDSize] + s.Replicas.ID}
	answered := s.clientRequests.add(key)
	defer s.clientRequests.take(key)

	request := wire.Request(wire.String(key.id), q.method, q.params)
	sent := p.send(request)
	if !sent && task.Sleep(ctx, streamGrace) {
		sent = p.send(request)
	}
	if !sent {
		return nil, relay.ErrUnreachable
	}
	select {
	case a := <-answered:
		return a.body, a.err
	case <-ctx.Done():
		cancelled := mcp.CancelledNotificationParams{RequestId: mcp.NewRequestId(key.id)}
		p.send(wire.Request(nil, string(mcp.MethodNotificationCancelled), wire.Encode(cancelled)))
		return nil, context.Cause(ctx)
	}
}

// send uses the call's own stream. A legacy call goes on when that drops, and is then reached on the session's stream.
func (p *Peer) send(message []byte) bool {
	if c := p.connection; c.Context != nil && c.Context.Err() == nil && c.Out.Send(message) {
		return true
	}
	return p.service.Sessions.Stream(p.client.SessionID()).Send(message)
}

// ReplicaAwaiting returns the id of the replica that sent the request which a client's response is for.
func ReplicaAwaiting(response *wire.Message) string {
	id := response.ID.Text()
	return id[min(len(id), randomIDSize):]
}

// TakeResponse passes a legacy client's response to its question, and reports whether that question was open.
func (s *Service) TakeResponse(session string, response *wire.Message) bool {
	answered := s.clientRequests.take(requestKey{session, response.ID.Text()})
	switch {
	case answered == nil:
		return false
	case response.Error.Exists():
		answered <- clientAnswer{err: wire.ErrorOf(response.Error)}
	default:
		answered <- clientAnswer{body: response.Result.Copy()}
	}
	return true
}

// clientRequests holds the requests that legacy clients have not answered yet.
type clientRequests struct {
	places *share.Resource

	mu   sync.Mutex
	open map[requestKey]chan clientAnswer
}

type requestKey struct{ session, id string }

func (rs *clientRequests) add(key requestKey) chan clientAnswer {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.open[key] = make(chan clientAnswer, 1)
	return rs.open[key]
}

// take returns nil if the request is not open, so that each is answered once.
func (rs *clientRequests) take(key requestKey) chan clientAnswer {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	answered := rs.open[key]
	delete(rs.open, key)
	return answered
}
