package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// listener is a stream that a client holds open for change notifications: an
// old client's GET, or a new client's subscriptions/listen.
type listener struct {
	out    *stream.Stream
	end    context.CancelFunc
	caller *identity.Caller
	// authorization is kept to check the caller again when the config changes.
	authorization []string
	session       string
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
	return &listener{out: x.out, end: end, caller: x.caller, authorization: x.r.Header["Authorization"]}, ctx, nil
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
	l, ctx, err := x.newListener()
	if err != nil {
		return invalid(http.StatusNotAcceptable, mcp.INVALID_REQUEST, "%v", err)
	}
	defer l.end()
	l.session, l.lists, l.acknowledged = x.session.ID, [relay.Kinds]bool{true, true, true, true}, true
	if failure, full := errors.AsType[*fault.Error](x.g.audience.join(l, x.cfg.Limits)); full {
		return refused(http.StatusServiceUnavailable, failure)
	}
	defer x.g.audience.leave(l)
	x.snapshot = nil // a stream may stay for days, and must not keep an old catalog alive
	x.out.Open(l.end)
	<-ctx.Done()
	return answer{}
}

// announce tells each listener which lists have changed, and ends the streams of callers who are no longer let in.
func (g *Gateway) announce(previous, next *snapshot) {
	var changed [relay.Kinds]bool
	anyChanged := previous.generation != next.generation
	for kind := range relay.Kind(relay.Kinds) {
		changed[kind] = len(next.catalog.Changes(previous.catalog, kind)) > 0
		anyChanged = anyChanged || changed[kind]
	}
	if !anyChanged {
		return
	}
	// One notification stands for resources and templates alike.
	changed[relay.Resources] = changed[relay.Resources] || changed[relay.Templates]
	for l, preferred := range g.audience.all() {
		if previous.generation != next.generation {
			if caller, err := next.auth.Authenticate(http.Header{"Authorization": l.authorization}); err != nil || caller.ID() != l.caller.ID() {
				l.end()
				continue
			}
		}
		for kind := range relay.Templates {
			if preferred && changed[kind] && l.lists[kind] {
				l.send(wire.NewMessage(wire.Request(nil, kind.Changed(), nil)))
			}
		}
	}
}
