package gateway

import (
	"context"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// peer is the way from one upstream back to one client. It never changes, and
// may outlive the request that it was made for.
type peer struct {
	g         *Gateway
	server    *server
	caller    *identity.Caller
	abilities relay.Abilities
	// session is an old client's; it is "" for a new one.
	session string
	// level is a new client's; an old one's can change during a call.
	level mcp.LoggingLevel
	// out is the call's own stream, and nil between calls.
	out *stream.Stream
	// connection ends when the client drops that stream.
	connection context.Context
	// held is set if a new client's call can be kept waiting for its answers.
	held *heldCall
}

func (x *exchange) newPeer() *peer {
	p := &peer{g: x.g, server: x.target.server, caller: x.caller, abilities: x.capabilities.Abilities, level: x.logLevel, out: x.out}
	if x.r != nil {
		p.connection = x.r.Context()
	}
	if x.session != nil {
		p.session = x.session.ID
	}
	return p
}

// Standing implements relay.Peer. A new client cannot be reached between calls.
func (p *peer) Standing() relay.Peer {
	if p.session == "" {
		return nil
	}
	standing := *p
	standing.out, standing.connection = nil, nil
	return &standing
}

// Notify implements relay.Peer.
func (p *peer) Notify(m *wire.Message) {
	out, level := p.out, p.level
	if p.held != nil {
		var token []byte
		if out, level, token = p.held.listener(); m.Method == string(mcp.MethodNotificationProgress) {
			if token == nil {
				return
			}
			m.Params.Get("progressToken").Replace(token)
		}
	}
	switch mcp.MCPMethod(m.Method) {
	case mcp.MethodNotificationProgress:
		out.Notify(m.Root.Raw())
		return
	case mcp.MethodNotificationMessage:
		if p.session != "" {
			level = p.g.audience.level(p.session)
		}
		// With no level set, an old client gets all and a new one nothing.
		if (level == "" && p.session == "") || (level != "" && !mcp.LoggingLevel(m.Params.Get("level").Text()).ShouldSendTo(level)) {
			return
		}
	case mcp.MethodNotificationElicitationComplete:
		if p.session == "" {
			return
		}
	case mcp.MethodNotificationTasksStatus, relay.MethodNotificationTask, mcp.MethodNotificationSubscriptionsAcknowledged:
		return // these name things by the upstream's own ids
	default:
	}
	if text := m.Root.Raw(); !out.Notify(text) && p.session != "" {
		p.g.audience.streamOf(p.session).Notify(text)
	}
}

// Ask implements relay.Peer, for an old upstream's request.
func (p *peer) Ask(ctx context.Context, request *wire.Message) ([]byte, error) {
	q, err := p.admit(request.Method, request.Params)
	if rpc, ok := errors.AsType[*wire.Error](err); ok && rpc.Code == mcp.MISSING_REQUIRED_CLIENT_CAPABILITY {
		return nil, wire.Errorf(mcp.METHOD_NOT_FOUND, "the client does not support %s", request.Method)
	}
	var body []byte
	if err == nil {
		body, err = p.put(ctx, q)
	}
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return nil, &wire.Error{Code: mcp.INTERNAL_ERROR, Message: failure.Message, Data: dataOf(failure, p.server.name)}
	}
	return body, err
}
