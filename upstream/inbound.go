package upstream

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file finds the owner of each request and notification that an upstream sends.

// maxOpenAsks bounds the requests that one session has open towards clients.
const maxOpenAsks = 256

// receive runs on the connection's reader, so it never blocks. on is the
// request whose own stream carried the message, if any.
func (s *session) receive(m *wire.Message, on *exchange) {
	if m.IsRequest() {
		s.serve(m, on)
		return
	}
	if id := m.Params.Get("_meta").Get(mcp.MetaKeySubscriptionID); on == nil && id.Exists() {
		if on = s.find(id); on == nil || on.listener == nil {
			return
		}
	}
	if on != nil && on.listener != nil {
		on.listener(m)
		return
	}
	if s.listChanged(m) {
		return
	}
	switch mcp.MCPMethod(m.Method) {
	case mcp.MethodNotificationProgress:
		token := m.Params.Get("progressToken")
		if e := s.find(token); e != nil && e.token != nil {
			token.Replace(e.token)
			e.call.request.Peer.Notify(m)
		}
	case mcp.MethodNotificationCancelled:
		s.withdraw(m.Params.Get("requestId"))
	case mcp.MethodNotificationResourceUpdated:
		s.updated(m)
	case mcp.MethodNotificationMessage:
		s.u.redactorFor(s.clientOf(on)).JSON(m.Params)
		s.u.output.message(m.Params)
		fallthrough
	default:
		if owners := s.owners(on); len(owners) > 0 {
			owners[0].peer.Notify(m)
		}
	}
}

// clientOf returns whose request a message came in answer to.
func (s *session) clientOf(on *exchange) relay.Client {
	if on != nil && on.call != nil {
		return on.call.request.Client
	}
	return s.owner()
}

func (s *session) find(id wire.Value) *exchange {
	n, _ := transport.NumericID(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inFlight[n]
}

// owner is a way to a client, and the call that it belongs to, if any.
type owner struct {
	peer      relay.Peer
	call      *call
	abilities relay.Abilities
	// alone is set for a call on a session that others use too, where the
	// handshake's offer speaks for nobody and each client decides.
	alone bool
}

// owners returns who a message may be for, the likeliest first. One that came
// on no call's stream is traced only on a session that is one user's alone.
func (s *session) owners(on *exchange) []owner {
	if on != nil && on.call != nil {
		return []owner{{on.call.request.Peer, on.call, on.call.request.Client.Capabilities.Abilities, !on.private}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var candidates []*exchange
	for _, e := range s.inFlight {
		if e.private {
			candidates = append(candidates, e)
		}
	}
	// A call that is not already waiting for an answer, then a write, then the newest.
	rank := func(e *exchange) (n int) {
		if e.call.waiting() {
			n += 2
		}
		if e.call.request.ReadOnly {
			n++
		}
		return n
	}
	slices.SortFunc(candidates, func(a, b *exchange) int { return cmp.Or(rank(a)-rank(b), int(b.id-a.id)) })
	var owners []owner
	for _, e := range candidates {
		owners = append(owners, owner{peer: e.call.request.Peer, call: e.call, abilities: e.call.request.Client.Capabilities.Abilities})
	}
	if s.resident != nil {
		owners = append(owners, owner{peer: s.resident, abilities: s.residentCan})
	}
	return owners
}

// serve answers an upstream's request, in the background.
func (s *session) serve(m *wire.Message, on *exchange) {
	request, id := m.Clone(), m.ID.Copy()
	key := m.ID.AsKey()
	ctx, cancel := context.WithCancel(s.tasks.Context())
	if on != nil && on.call != nil {
		// A question on a call's own stream ends with the call.
		context.AfterFunc(on.call.ctx, cancel)
	}
	s.mu.Lock()
	open := len(s.asks)
	_, duplicate := s.asks[key]
	// Past twice the bound, even refusals would pile up.
	if duplicate || open >= 2*maxOpenAsks {
		s.mu.Unlock()
		cancel()
		return
	}
	s.asks[key] = cancel
	s.mu.Unlock()

	// Chosen now, while the calls in flight are those that the upstream knew of.
	owners, uncharge := s.owners(on), m.KeepCharge()
	started := s.tasks.Go(func(life context.Context) {
		defer cancel()
		defer uncharge()
		result, err := []byte(nil), error(wire.Errorf(mcp.INTERNAL_ERROR, "too many requests are waiting for clients"))
		if open < maxOpenAsks {
			result, err = s.answer(ctx, request, owners)
		}
		if _, panicked := errors.AsType[*task.Panic](err); panicked {
			s.u.log.Error("internal error", "method", request.Method, "cause", err)
			err = errors.New("the gateway had an internal error")
		}
		response := wire.AppendResult(nil, id, result)
		if err != nil {
			refusal, ok := errors.AsType[*wire.Error](err)
			if !ok {
				refusal = wire.Errorf(mcp.INTERNAL_ERROR, "%v", err)
			}
			response = wire.AppendError(nil, id, refusal)
		}
		s.mu.Lock()
		_, wanted := s.asks[key]
		s.mu.Unlock()
		if wanted {
			sending, stop := context.WithTimeout(life, s.u.server.Timeout)
			_ = s.conn.Send(sending, s.clientOf(on), response) // if this fails, so will the call that it was for
			stop()
		}
		s.mu.Lock()
		delete(s.asks, key)
		if request.Method == string(mcp.MethodListRoots) {
			s.rootsAsked()
		}
		s.mu.Unlock()
	})
	if !started {
		uncharge()
	}
}

func (s *session) answer(ctx context.Context, request *wire.Message, owners []owner) (_ []byte, err error) {
	defer task.Recover(&err)
	if request.Method == string(mcp.MethodPing) {
		return []byte("{}"), nil
	}
	need := relay.Needs(request.Method, request.Params)
	alone := len(owners) == 1 && owners[0].alone
	if need == 0 || (!alone && !s.offered.Abilities.Has(need)) {
		return nil, wire.Errorf(mcp.METHOD_NOT_FOUND, "the client does not support %s", request.Method)
	}
	err = wire.Errorf(mcp.METHOD_NOT_FOUND, "no client is there to answer %s", request.Method)
	for _, o := range owners {
		if !o.alone && !o.abilities.Has(need) {
			continue
		}
		var result []byte
		if result, err = o.ask(ctx, request); !errors.Is(err, relay.ErrUnreachable) {
			return result, err
		}
	}
	if need == relay.Roots {
		// Nobody who has any is there. The next client is announced as a change.
		return []byte(`{"roots":[]}`), nil
	}
	return nil, err
}

// ask stops the clock of the owner's call meanwhile, and gives up if that call is cancelled.
func (o owner) ask(ctx context.Context, request *wire.Message) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c := o.call; c != nil {
		defer c.pause()()
		defer context.AfterFunc(c.ctx, func() {
			// A call that simply finished may not have been the one that asked.
			if !errors.Is(context.Cause(c.ctx), context.Canceled) {
				cancel()
			}
		})()
	}
	return o.peer.Ask(ctx, request)
}

// withdraw acts on the upstream's notifications/cancelled: it ends one of its
// own requests or, in the new protocol, a subscription.
func (s *session) withdraw(id wire.Value) {
	key := id.AsKey()
	s.mu.Lock()
	cancel, open := s.asks[key]
	delete(s.asks, key)
	s.mu.Unlock()
	if open {
		cancel()
	} else if e := s.find(id); e != nil && e.stop != nil {
		e.stop()
	}
}

// listChanged passes a list_changed notification to the lister, and reports whether m was one.
func (s *session) listChanged(m *wire.Message) (was bool) {
	for kind := range relay.Kind(relay.Kinds) {
		if m.Method == kind.Changed() {
			s.u.lister.invalidate(kind, s.discovery.Load())
			was = true
		}
	}
	return was
}
