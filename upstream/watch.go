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

	if s := m.session; s.offer.Modern() {
		var filter relay.Filter
		filter.ResourceSubscriptions, filter.TaskIDs = w.URIs, w.Tasks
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

// subscribe holds an old upstream's subscriptions, which the session's watchers share.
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
		switch err := s.addSubscription(ctx, uri, w); {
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

// addSubscription asks the upstream even if another watcher already has, since it may refuse this one.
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
	s.setWatching(uri, w, true)
	reply, err := s.sendRequestAs(ctx, mcp.MethodResourcesSubscribe, wire.Encode(mcp.SubscribeParams{URI: uri}), &pendingRequest{}, w.Client)
	reply.Release()
	if err != nil {
		s.setWatching(uri, w, false)
	}
	return err
}

func (s *session) removeSubscription(uri string, w *relay.Watch) {
	s.setWatching(uri, w, false)
	s.goroutines.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
		defer cancel()
		select {
		case s.subscribeLock <- struct{}{}:
			defer func() { <-s.subscribeLock }()
		case <-ctx.Done():
			return
		}
		if s.setWatching(uri, w, false) == 0 {
			reply, _ := s.sendRequestAs(ctx, mcp.MethodResourcesUnsubscribe, wire.Encode(mcp.UnsubscribeParams{URI: uri}), &pendingRequest{}, w.Client)
			reply.Release()
		}
	})
}

// setWatching returns how many watch the URI now.
func (s *session) setWatching(uri string, w *relay.Watch, watching bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !watching {
		if delete(s.watchers[uri], w); len(s.watchers[uri]) == 0 {
			delete(s.watchers, uri)
		}
		return len(s.watchers[uri])
	}
	if s.watchers[uri] == nil {
		s.watchers[uri] = map[*relay.Watch]struct{}{}
	}
	s.watchers[uri][w] = struct{}{}
	return len(s.watchers[uri])
}

// handleResourceUpdated passes an old upstream's update to those who watch the resource, or one that contains it.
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
