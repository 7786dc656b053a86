package upstream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file keeps open the streams on which an upstream speaks unasked.

// streamWait is how long a new session waits for such a stream. What a server
// sends before it is open is lost, but some hold back its headers.
const streamWait = 300 * time.Millisecond

// openEventStream opens a legacy session's event stream, if the connection needs one.
func (s *session) openEventStream(ctx context.Context) {
	listener, ok := s.conn.(transport.Listener)
	if !ok || s.offer.Modern() {
		return
	}
	var at transport.StreamPosition
	s.keepOpen(ctx, func(ctx context.Context, opened func()) (bool, time.Duration) {
		err := listener.Listen(ctx, &at, opened)
		failure := transport.Details(err)
		// A 409 is the old stream not having been noticed as gone yet.
		refused := failure.Status/100 == 4 && failure.Status != http.StatusConflict && failure.Status != http.StatusTooManyRequests &&
			failure.Status != http.StatusUnauthorized
		return !refused && failure.Status != http.StatusNotImplemented && !errors.Is(err, transport.ErrNoStream), at.Retry
	})
}

// subscribeToListChanges subscribes to a new upstream's list changes.
func (s *session) subscribeToListChanges(ctx context.Context) {
	capabilities := wire.Trusted(s.offer.Capabilities)
	var filter relay.Filter
	filter.ToolsListChanged = capabilities.Get("tools").Get("listChanged").IsTrue()
	filter.PromptsListChanged = capabilities.Get("prompts").Get("listChanged").IsTrue() && s.u.server.Tools.Prompts
	filter.ResourcesListChanged = capabilities.Get("resources").Get("listChanged").IsTrue() && s.u.server.Tools.Resources
	if !s.offer.Modern() || filter.IsEmpty() {
		return
	}
	s.keepOpen(ctx, func(ctx context.Context, opened func()) (bool, time.Duration) {
		err := s.listen(ctx, filter, s.owner(), func(relay.Filter) { opened() }, func(m *wire.Message) { s.handleListChanged(m) })
		rpc := rpcError(err)
		return rpc == nil || rpc.Code != mcp.METHOD_NOT_FOUND, 0
	})
}

// keepOpen runs stream in the background again and again, for as long as it
// says to and after the delay that it names. It returns once the first is open.
func (s *session) keepOpen(ctx context.Context, stream func(ctx context.Context, opened func()) (again bool, delay time.Duration)) {
	ready := make(chan struct{})
	markReady := sync.OnceFunc(func() { close(ready) })
	s.goroutines.Go(func(ctx context.Context) {
		backoff := newBackoff(s.u.server.Reconnect.MaxBackoff)
		everOpen := false
		for attempt := 0; ; attempt++ {
			started, open := time.Now(), make(chan struct{})
			again, delay := stream(ctx, sync.OnceFunc(func() {
				close(open)
				markReady()
				if attempt > 0 && s.isPrimary.Load() {
					s.u.lister.invalidateAll() // a change may have fallen into the gap
				}
			}))
			markReady()
			select {
			case <-open:
				everOpen = true
				if time.Since(started) > time.Second {
					backoff.reset()
				}
			default:
			}
			if everOpen {
				s.pingRequested.Raise()
			}
			if !again || !task.Sleep(ctx, max(delay, backoff.next())) {
				return
			}
		}
	})
	task.Await(ctx, ready, streamWait)
}

// listen holds a subscriptions/listen until it ends.
func (s *session) listen(ctx context.Context, filter relay.Filter, client relay.Client, granted func(relay.Filter), notify func(*wire.Message)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	e := &pendingRequest{stop: stop, listener: func(m *wire.Message) {
		if m.Method == mcp.MethodNotificationSubscriptionsAcknowledged {
			granted(relay.FilterOf(m.Params.Get("notifications")))
		} else {
			notify(m)
		}
	}}
	reply, err := s.sendRequestAs(ctx, mcp.MethodSubscriptionsListen, wire.Encode(relay.Listen{Notifications: filter}), e, client)
	reply.Release()
	return err
}
