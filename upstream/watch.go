package upstream

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// Watch follows resources and tasks on the client's session, until ctx ends or
// that session does. A *wire.Error is the upstream's refusal; after any other
// error the caller may watch again.
func (u *Upstream) Watch(ctx context.Context, w *relay.Watch) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m, err := u.pool.lease(ctx, u.pool.keyFor(w.Client), w.Client, forWatch)
	if err != nil {
		return u.clientError(err, true)
	}
	defer u.pool.release(m, forWatch)
	defer context.AfterFunc(m.active, func() { cancel(context.Cause(m.active)) })()

	s := m.session
	if s.offer.Modern() {
		var filter relay.Filter
		filter.ResourceSubscriptions = w.URIs
		filter.TaskIDs = w.Tasks
		var once sync.Once
		granted := func(f relay.Filter) { once.Do(func() { w.Opened(f.ResourceSubscriptions, f.TaskIDs) }) }
		err = s.listen(ctx, filter, w.Client, granted, w.Notify)
	} else {
		err = s.subscribe(ctx, w)
	}
	if rpc, refused := errors.AsType[*wire.Error](err); refused {
		scrubbed := wire.Trusted(wire.Encode(rpc))
		u.redactorFor(w.Client).JSON(scrubbed)
		return wire.ErrorOf(scrubbed)
	}
	err = cmp.Or(err, errors.New("it ended the subscription"))
	if transport.Details(err).Stale {
		u.pool.retire(m, err)
	}
	return u.clientError(err, true)
}

// subscribe holds a legacy upstream's subscriptions, which the session's watchers share.
func (s *session) subscribe(ctx context.Context, w *relay.Watch) error {
	var granted []string
	defer func() {
		for _, uri := range granted {
			s.removeSubscription(uri, w)
		}
	}()
	var refusal error = wire.Errorf(mcp.METHOD_NOT_FOUND, "the server does not offer subscriptions")
	for _, uri := range w.URIs {
		if !wire.Trusted(s.offer.Capabilities).Get("resources").Get("subscribe").IsTrue() {
			break
		}
		err := s.addSubscription(ctx, uri, w)
		switch {
		case err == nil:
			granted = append(granted, uri)
		case rpcError(err) != nil && !transport.Details(err).Stale:
			refusal = rpcError(err)
		default:
			return err
		}
	}
	if len(granted) == 0 {
		return refusal
	}
	w.Opened(granted, nil)
	<-ctx.Done()
	return context.Cause(ctx)
}

// addSubscription subscribes even if another watcher already has, since the upstream may refuse this client.
func (s *session) addSubscription(ctx context.Context, uri string, w *relay.Watch) error {
	ctx, cancel := context.WithTimeout(ctx, s.u.server.Timeout)
	defer cancel()
	select {
	case s.subscribeLock <- struct{}{}:
		defer func() { <-s.subscribeLock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	// Recorded first: an update may come before the answer does.
	s.addWatcher(uri, w)
	params := wire.Encode(mcp.SubscribeParams{URI: uri})
	reply, err := s.sendRequestAs(ctx, mcp.MethodResourcesSubscribe, params, &pendingRequest{}, w.Client)
	reply.Release()
	if err != nil {
		s.removeWatcher(uri, w)
	}
	return err
}

// removeSubscription drops a watcher, and unsubscribes in the background if no watcher of the URI is left.
func (s *session) removeSubscription(uri string, w *relay.Watch) {
	s.removeWatcher(uri, w)
	s.goroutines.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
		defer cancel()
		select {
		case s.subscribeLock <- struct{}{}:
			defer func() { <-s.subscribeLock }()
		case <-ctx.Done():
			return
		}
		remaining := s.removeWatcher(uri, w)
		if remaining == 0 {
			params := wire.Encode(mcp.UnsubscribeParams{URI: uri})
			reply, _ := s.sendRequestAs(ctx, mcp.MethodResourcesUnsubscribe, params, &pendingRequest{}, w.Client)
			reply.Release()
		}
	})
}

func (s *session) addWatcher(uri string, w *relay.Watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[uri] == nil {
		s.watchers[uri] = map[*relay.Watch]struct{}{}
	}
	s.watchers[uri][w] = struct{}{}
}

// removeWatcher returns how many watchers the URI still has.
func (s *session) removeWatcher(uri string, w *relay.Watch) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watchers[uri], w)
	remaining := len(s.watchers[uri])
	if remaining == 0 {
		delete(s.watchers, uri)
	}
	return remaining
}

// handleResourceUpdated passes a legacy upstream's update to the watchers of the resource and of its parents.
func (s *session) handleResourceUpdated(m *wire.Message) {
	uri := m.Params.Get("uri").Text()
	interested := map[*relay.Watch]struct{}{}
	s.mu.Lock()
	for watched, watchers := range s.watchers {
		rest, within := strings.CutPrefix(uri, strings.TrimSuffix(watched, "/"))
		if within && (rest == "" || strings.ContainsAny(rest[:1], "/?#")) {
			for w := range watchers {
				interested[w] = struct{}{}
			}
		}
	}
	s.mu.Unlock()
	for w := range interested {
		w.Notify(m.Clone())
	}
}
