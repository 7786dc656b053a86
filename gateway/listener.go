package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// listener is a stream that a client holds open for change notifications: an
// old client's GET, or a new client's subscriptions/listen.
type listener struct {
	out *stream.Stream
	end context.CancelFunc
	// viewer is the client, and seen the digests of its lists. Whoever announces owns them.
	viewer  exchange
	seen    [relay.Kinds]uint64
	session string
	// caller, view and header are those that opened the stream.
	header http.Header
	caller *identity.Caller
	view   string
	// id is a subscriptions/listen's, which tags all that is sent on it.
	id    []byte
	lists [relay.Kinds]bool

	mu sync.Mutex
	// early holds what came before the acknowledgement, which must be first.
	early        [][]byte
	acknowledged bool
}

// maxEarly bounds what a listener holds before its acknowledgement.
const maxEarly = 256

func (x *exchange) newListener() (*listener, context.Context, error) {
	if !stream.ParseAccept(x.r.Header["Accept"]).Events {
		return nil, nil, errors.New("a listening stream needs Accept: text/event-stream")
	}
	ctx, end := context.WithCancel(x.ctx)
	if expiry := x.caller.Expiry; !expiry.IsZero() {
		// The client comes back with its next token.
		timer := time.AfterFunc(time.Until(expiry), end)
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	l := &listener{out: x.out, end: end, viewer: x.detached(), caller: x.caller, view: x.view, header: x.header}
	l.look()
	return l, ctx, nil
}

// look reports which of the client's lists have changed since the last look.
func (l *listener) look() (changed [relay.Kinds]bool) {
	v := &l.viewer
	v.refresh()
	for kind := range relay.Kind(relay.Kinds) {
		digest := v.catalog.Listing(kind, v.access.Role(), v.access).Digest
		if kind == relay.Tools {
			digest = shapedDigest(digest, v.access.View())
		}
		changed[kind], l.seen[kind] = digest != l.seen[kind], digest
	}
	// One notification stands for resources and templates alike.
	changed[relay.Resources] = changed[relay.Resources] || changed[relay.Templates]
	return changed
}

// shapedDigest changes when what a view makes of its tools does. A search's list stays as it is.
func shapedDigest(digest uint64, view *config.View) uint64 {
	if view.Search {
		digest = 0
	}
	for i, on := range []bool{view.Search, view.UtilityTools, view.Schemas == "portable"} {
		if on {
			digest += 1 << i
		}
	}
	return digest
}

// send takes over a notification.
func (l *listener) send(m *wire.Message) {
	if l.id != nil {
		m.Root.Object("params").Object("_meta").Set(mcp.MetaKeySubscriptionID, l.id)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.Method == mcp.MethodNotificationSubscriptionsAcknowledged {
		l.early, l.acknowledged = append([][]byte{m.Root.Raw()}, l.early...), true
	} else if len(l.early) < maxEarly {
		l.early = append(l.early, m.Root.Copy())
	}
	if l.acknowledged {
		for _, text := range l.early {
			l.out.Send(text)
		}
		l.early = nil
	}
}

// listenOld serves an old client's GET.
func (x *exchange) listenOld() answer {
	if a, done := x.atOwner(x.sessionLease()); done {
		return a
	}
	// A stream may stay for days. Taken from net/http, it needs none of that package's buffers and stacks.
	var held *http1.Held
	if accepts := stream.ParseAccept(x.r.Header["Accept"]); accepts.Events {
		if held = http1.Hold(x.w, x.r); held != nil {
			x.w, x.ctx, x.out = held, context.Background(), stream.New(held, accepts)
		}
	}
	l, ctx, err := x.newListener()
	if err != nil {
		return invalid(http.StatusNotAcceptable, mcp.INVALID_REQUEST, "%v", err)
	}
	l.session, l.lists, l.acknowledged = x.session.ID, [relay.Kinds]bool{true, true, true, true}, true
	var a answer
	if failure, full := errors.AsType[*fault.Error](x.admitListener(l)); full {
		a = refused(http.StatusServiceUnavailable, failure)
		l.end()
	} else {
		x.resubscribe()
		x.out.Open(l.end)
	}
	g := x.g
	if x.snapshot = nil; held == nil { // or it would keep an old catalog alive
		<-ctx.Done()
		g.audience.leave(l)
		return a
	}
	x.respond(a)
	context.AfterFunc(ctx, held.Interrupt)
	finish := func(context.Context) {
		held.Wait()
		l.end()
		g.audience.leave(l)
		l.out.Close()
		held.Close()
	}
	if !g.tasks.Go(finish) {
		l.end()
		finish(ctx)
	}
	return answer{}
}

// announce tells each listener which lists have changed, and ends the streams of callers who are no longer let in.
// Call it with swapping held.
func (g *Gateway) announce() {
	for l, preferred := range g.audience.all() {
		changed := l.look()
		if l.viewer.access == nil {
			l.end()
			continue
		}
		for kind := range relay.Templates {
			if preferred && changed[kind] && l.lists[kind] {
				l.send(wire.NewMessage(wire.Request(nil, kind.Changed(), nil)))
			}
		}
	}
}

// admitListener joins the audience, and makes sure that no change fell between the first look and now.
func (x *exchange) admitListener(l *listener) error {
	looked := l.viewer.replaced
	err := x.g.audience.join(l, x.cfg.Limits)
	if x.g.current.Load().replaced != looked || len(x.perUser) > 0 {
		x.g.usersChanged.Raise()
	}
	return err
}
