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

// maxInboundRequests bounds the requests that one session has open towards clients.
const maxInboundRequests = 256

// receive runs on the connection's reader, so it never blocks. on is the
// request whose own stream carried the message, if any.
func (s *session) receive(m *wire.Message, on *pendingRequest) {
	if m.IsRequest() {
		s.handleRequest(m, on)
		return
	}
	if id := m.Params.Get("_meta").Get(mcp.MetaKeySubscriptionID); on == nil && id.Exists() {
		if on = s.findPending(id); on == nil || on.listener == nil {
			return
		}
	}
	if on != nil && on.listener != nil {
		on.listener(m)
		return
	}
	if s.handleListChanged(m) {
		return
	}
	switch mcp.MCPMethod(m.Method) {
	case mcp.MethodNotificationProgress:
		token := m.Params.Get("progressToken")
		if e := s.findPending(token); e != nil && e.progressToken != nil {
			token.Replace(e.progressToken)
			e.call.request.Peer.Notify(m)
		}
	case mcp.MethodNotificationCancelled:
		s.handleCancelled(m.Params.Get("requestId"))
	case mcp.MethodNotificationResourceUpdated:
		s.handleResourceUpdated(m)
	case mcp.MethodNotificationMessage:
		s.u.redactorFor(s.clientOf(on)).JSON(m.Params)
		s.u.output.logMessage(m.Params)
		fallthrough
	default:
		if recipients := s.recipients(on); len(recipients) > 0 {
			recipients[0].peer.Notify(m)
		}
	}
}

// clientOf returns whose request a message came in answer to.
func (s *session) clientOf(on *pendingRequest) relay.Client {
	if on != nil && on.call != nil {
		return on.call.request.Client
	}
	return s.owner()
}

func (s *session) findPending(id wire.Value) *pendingRequest {
	n, _ := transport.NumericID(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending[n]
}

// recipient is a way to a client, and the call that it belongs to, if any.
type recipient struct {
	peer      relay.Peer
	call      *call
	abilities relay.Abilities
	// onSharedSession is set for a call on a session that others use too, where the
	// handshake's offer speaks for nobody and each client decides.
	onSharedSession bool
}

// recipients returns who a message may be for, the likeliest first. One that came
// on no call's stream is traced only on a session that is one user's alone.
func (s *session) recipients(on *pendingRequest) []recipient {
	if on != nil && on.call != nil {
		return []recipient{{on.call.request.Peer, on.call, on.call.request.Client.Capabilities.Abilities, !on.private}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var candidates []*pendingRequest
	for _, e := range s.pending {
		if e.private {
			candidates = append(candidates, e)
		}
	}
	// A call that is not already waiting for an answer, then a write, then the newest.
	rank := func(e *pendingRequest) (n int) {
		if e.call.isPaused() {
			n += 2
		}
		if e.call.request.ReadOnly {
			n++
		}
		return n
	}
	slices.SortFunc(candidates, func(a, b *pendingRequest) int { return cmp.Or(rank(a)-rank(b), int(b.id-a.id)) })
	var recipients []recipient
	for _, e := range candidates {
		recipients = append(recipients, recipient{peer: e.call.request.Peer, call: e.call, abilities: e.call.request.Client.Capabilities.Abilities})
	}
	if s.lastPeer != nil {
		recipients = append(recipients, recipient{peer: s.lastPeer, abilities: s.lastAbilities})
	}
	return recipients
}

// handleRequest answers an upstream's request, in the background.
func (s *session) handleRequest(m *wire.Message, on *pendingRequest) {
	request, id := m.Clone(), m.ID.Copy()
	key := m.ID.AsKey()
	ctx, cancel := context.WithCancel(s.goroutines.Context())
	if on != nil && on.call != nil {
		// A question on a call's own stream ends with the call.
		context.AfterFunc(on.call.ctx, cancel)
	}
	s.mu.Lock()
	open := len(s.inbound)
	_, duplicate := s.inbound[key]
	// Past twice the bound, even refusals would pile up.
	if duplicate || open >= 2*maxInboundRequests {
		s.mu.Unlock()
		cancel()
		return
	}
	s.inbound[key] = cancel
	s.mu.Unlock()

	// Chosen now, while the calls in flight are those that the upstream knew of.
	recipients, uncharge := s.recipients(on), m.KeepCharge()
	started := s.goroutines.Go(func(life context.Context) {
		defer cancel()
		defer uncharge()
		result, err := []byte(nil), error(wire.Errorf(mcp.INTERNAL_ERROR, "too many requests are waiting for clients"))
		if open < maxInboundRequests {
			result, err = s.answer(ctx, request, recipients)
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
		_, wanted := s.inbound[key]
		s.mu.Unlock()
		if wanted {
			sending, stop := context.WithTimeout(life, s.u.server.Timeout)
			_ = s.conn.Send(sending, s.clientOf(on), response) // if this fails, so will the call that it was for
			stop()
		}
		s.mu.Lock()
		delete(s.inbound, key)
		if request.Method == string(mcp.MethodListRoots) {
			s.recordRootsAnswerLocked()
		}
		s.mu.Unlock()
	})
	if !started {
		uncharge()
	}
}

func (s *session) answer(ctx context.Context, request *wire.Message, recipients []recipient) (_ []byte, err error) {
	defer task.Recover(&err)
	if request.Method == string(mcp.MethodPing) {
		return []byte("{}"), nil
	}
	need := relay.Needs(request.Method, request.Params)
	alone := len(recipients) == 1 && recipients[0].onSharedSession
	if need == 0 || (!alone && !s.declared.Abilities.Has(need)) {
		return nil, wire.Errorf(mcp.METHOD_NOT_FOUND, "the client does not support %s", request.Method)
	}
	err = wire.Errorf(mcp.METHOD_NOT_FOUND, "no client is there to answer %s", request.Method)
	for _, o := range recipients {
		if !o.onSharedSession && !o.abilities.Has(need) {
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
func (o recipient) ask(ctx context.Context, request *wire.Message) ([]byte, error) {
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

// handleCancelled acts on the upstream's notifications/cancelled: it ends one of its
// own requests or, in the new protocol, a subscription.
func (s *session) handleCancelled(id wire.Value) {
	key := id.AsKey()
	s.mu.Lock()
	cancel, open := s.inbound[key]
	delete(s.inbound, key)
	s.mu.Unlock()
	if open {
		cancel()
	} else if e := s.findPending(id); e != nil && e.stop != nil {
		e.stop()
	}
}

// handleListChanged passes a list_changed notification to the lister, and reports whether m was one.
func (s *session) handleListChanged(m *wire.Message) (was bool) {
	for kind := range relay.Kind(relay.Kinds) {
		if m.Method == kind.Changed() {
			s.u.lister.invalidate(kind, s.isPrimary.Load())
			was = true
		}
	}
	return was
}
