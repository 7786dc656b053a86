package gateway

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/sessions"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// exchange is one client message, from its arrival to its answer. It belongs to one goroutine.
type exchange struct {
	g *Gateway
	*snapshot
	caller *identity.Caller
	// view is the name in the URL, if any. access is nil if a reload has shut the caller out.
	view   string
	access *auth.Access
	w      http.ResponseWriter
	r      *http.Request
	header http.Header // the request's; it outlives r in a subscription
	out    *stream.Stream
	// ctx ends when the client no longer wants an answer.
	ctx context.Context

	message *wire.Message
	// id is the client's request id, kept by requestID.
	id      []byte
	batched bool
	// session is nil for a client of the new protocol, and during initialize.
	session      *sessions.Session
	modern       bool
	capabilities relay.Capabilities
	logLevel     mcp.LoggingLevel

	// target is where the request was routed, if anywhere.
	target target
	// gate is why the call needs approval, or "". pass is set once it has that.
	gate string
	pass *pass
	// approvalID names the request for approval that the call has made or joined.
	approvalID string
	// builtin names the gateway's own tool that the client called, if any. If that stands for
	// another request, message is that one, and outer the client's.
	builtin string
	outer   *wire.Message
	// sharedApprover is set if the result is that of an identical request, which this person approved.
	sharedApprover string
	// resumed is the state that a later round came with.
	resumed *requestState
	// formAnswer is what that round says to the gateway's own form.
	formAnswer []byte
	// host is the request's. hopped is set if it came from another replica, and so goes no further.
	host   string
	hopped bool
	// span is nil unless traces are on.
	span trace.Span
	// atUpstream is the time spent on sends, of which there were so many.
	atUpstream time.Duration
	sends      int
	// rerouted is set if a reload replaced the upstream after the routing.
	rerouted        bool
	spentOnThisSend bool
	// sentToConnect is set if the user has already been shown the link to connect.
	sentToConnect bool
	// counted is set if a drain waits for this exchange.
	counted bool
}

// headerValue is Get for a name that is already canonical.
func (x *exchange) headerValue(name string) string {
	if values := x.header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// handle checks one message, runs it, and records how it ended.
func (x *exchange) handle() answer {
	started, m := time.Now(), x.message
	if err := m.Check(); err != nil {
		return invalid(http.StatusBadRequest, mcp.INVALID_REQUEST, "%v", err)
	}
	x.requestID()
	x.g.work.unrecorded.Add(1)
	defer x.g.work.unrecorded.Add(-1)
	a, err := x.admitOrRecover()
	if err != nil {
		a = x.internalError(err)
	}
	if x.endSpan(a); m.IsRequest() && !a.forwarded {
		x.record(a, time.Since(started))
	}
	return a
}

func (x *exchange) admitOrRecover() (_ answer, err error) {
	defer task.Recover(&err)
	x.startSpan()
	return x.admit(), nil
}

// remember stores a session's wishes for the other replicas, as far as the store allows.
func (x *exchange) remember(edit func(*sessions.Wishes)) {
	if x.g.replicas != nil {
		_ = x.session.Change(x.g.store, edit) // this replica still has them
	}
}

// refresh moves the exchange to the newest snapshot, with the caller's own upstreams in it.
func (x *exchange) refresh() {
	s := x.g.current.Load()
	if x.snapshot == nil || s.generation != x.generation {
		x.access = nil
		if caller := s.auth.Again(x.caller, x.view); caller != nil {
			x.caller, x.access = caller, s.policy.For(caller, cmp.Or(x.view, defaultView))
		}
	}
	if x.snapshot = x.g.personalise(s, x.caller, x.access); x.g.current.Load().generation != s.generation {
		x.refresh()
	}
}

// detached returns a copy that holds the client and nothing of its request, for what outlives that.
func (x *exchange) detached() exchange {
	return exchange{
		g: x.g, snapshot: &snapshot{generation: x.generation}, caller: x.caller, view: x.view, access: x.access, header: x.header, host: x.host, hopped: x.hopped,
		session: x.session, modern: x.modern, capabilities: x.capabilities,
	}
}

// client describes the caller to upstreams.
func (x *exchange) client() relay.Client {
	client := relay.Client{Caller: x.caller, View: x.view, Sole: !x.cfg.Auth.Enabled(), Capabilities: x.capabilities}
	if x.session != nil {
		client.Session = x.session.ID
	}
	return client
}

// clientOf is client with the abilities that one upstream may count on.
func (x *exchange) clientOf(u *server) relay.Client {
	client := x.client()
	if x.provider != nil {
		client.Capabilities.Abilities |= relay.Sample | relay.SampleTools
	}
	client.Capabilities.Abilities &= relay.Permitted(&u.cfg)
	if len(u.cfg.ForwardHeaders) > 0 {
		client.Header = http.Header{}
	}
	for _, name := range u.cfg.ForwardHeaders {
		if values := x.header.Values(name); values != nil {
			client.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	return client
}
