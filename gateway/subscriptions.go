package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/sessions"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// acknowledgeWait is how long an acknowledgement waits for upstreams. One that is down is tried until it is up.
	acknowledgeWait = 3 * time.Second
	// A watch that ends is opened again after a pause that doubles between these.
	firstRewatch, lastRewatch = 100 * time.Millisecond, 5 * time.Second
	// maxFollowedURI bounds what a subscription keeps.
	maxFollowedURI = 8 << 10
)

// following is what one client follows on one upstream, for as long as it
// likes: through reconnects, and through reloads that replace the upstream.
type following struct {
	// x is a copy with no request in it, for the caller and the translations.
	x exchange
	// uris and tasks map the upstream's names to the client's.
	uris, tasks map[string]string
	deliver     func(*wire.Message)

	// settled is closed when the first attempt has opened or failed.
	settled chan struct{}
	granted relay.Filter
	err     error
}

func (x *exchange) newFollowing(u *server, deliver func(*wire.Message)) *following {
	f := &following{uris: map[string]string{}, tasks: map[string]string{}, deliver: deliver, settled: make(chan struct{})}
	f.x = x.detached()
	f.x.target.server = u
	return f
}

// current returns the exchange under the config as it is now, or nil if the upstream or the caller is gone.
func (f *following) current() *exchange {
	x := f.x
	if x.session != nil {
		// A session outlives the token that subscribed, and has the rights of the one that listens.
		if l := x.g.audience.listenerOf(x.session.ID); l != nil && (l.caller != x.caller || l.view != x.view) {
			x.caller, x.view, x.header, x.snapshot = l.caller, l.view, l.header, nil
		}
	}
	x.refresh()
	if x.target.server = x.upstream(x.target.server.name); x.target.server == nil || x.access == nil {
		return nil
	}
	return &x
}

// start follows in the background until ctx ends or the upstream refuses, and then calls over.
func (f *following) start(ctx context.Context, over func()) {
	var first sync.Once
	settle := func(uris, tasks []string, err error) {
		first.Do(func() {
			f.granted.ResourceSubscriptions, f.granted.TaskIDs, f.err = uris, tasks, err
			close(f.settled)
		})
	}
	run := func(life context.Context) {
		defer over()
		defer settle(nil, nil, relay.ErrReplaced)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		for pause := firstRewatch; life.Err() == nil; pause = min(2*pause, lastRewatch) {
			started := time.Now()
			err := f.watch(ctx, func(uris, tasks []string) { settle(uris, tasks, nil) })
			settle(nil, nil, err)
			if time.Since(started) > lastRewatch {
				pause = firstRewatch
			}
			if _, refused := errors.AsType[*wire.Error](err); refused || !task.Sleep(ctx, pause) {
				return
			}
		}
	}
	if !f.x.g.tasks.Go(run) {
		run(f.x.g.tasks.Context())
	}
}

func (f *following) watch(ctx context.Context, opened func(uris, tasks []string)) error {
	x := f.current()
	if x == nil {
		return relay.ErrReplaced
	}
	u, client := x.target.server, x.clientOf(x.target.server)
	// An old session's subscription came here for the session's sake, and may need another owner still.
	if x.hopped = x.hopped && x.session == nil; x.leaseOf(u) != "" && !strings.HasPrefix(x.leaseOf(u), "session/") {
		if owner := x.g.replicas.Owner(x.leaseOf(u)); owner != nil {
			return f.watchAt(ctx, x, owner, opened)
		}
	}
	if len(f.tasks) > 0 {
		client.Capabilities.Other = []byte(tasksCapability)
	}
	return u.Watch(ctx, &relay.Watch{
		Client: client, URIs: slices.Sorted(maps.Keys(f.uris)), Tasks: slices.Sorted(maps.Keys(f.tasks)), Opened: opened, Notify: f.notify,
	})
}

func (f *following) notify(m *wire.Message) {
	x := f.current()
	if x == nil {
		return
	}
	relay.DeleteMeta(m.Params, mcp.MetaKeySubscriptionID)
	switch uri := m.Params.Get("uri"); mcp.MCPMethod(m.Method) {
	case mcp.MethodNotificationResourceUpdated:
		shown, asked := f.uris[uri.Text()]
		if !asked {
			shown = x.catalog.URIs(x.target.server.name).Expose(uri.Text())
		}
		if len(f.uris) > 0 && x.target.server.cfg.Tools.Resources && x.access.Sees(x.target.server.name, relay.Resources, uri.Text()) {
			uri.ReplaceText(shown)
			f.deliver(m)
		}
	case relay.MethodNotificationTask:
		shown := f.tasks[m.Params.Get("taskId").Text()]
		if _, err := x.unsealTask(shown); err == nil && x.translateTask(m.Params, shown) == nil {
			f.deliver(m)
		}
	default:
	}
}

// countFollowed counts what a client is about to follow against the limits, until release.
func (x *exchange) countFollowed(names ...string) (release func(), _ error) {
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > maxFollowedURI }) {
		return nil, wire.Errorf(mcp.INVALID_PARAMS, "a URI to follow has at most %d bytes", maxFollowedURI)
	}
	followed, n := &x.g.followed, int64(len(names))
	if followed.Add(n) > int64(x.cfg.Limits.TotalSubscriptions) && n > 0 {
		followed.Add(-n)
		return nil, tooMany("limits.total_subscriptions")
	}
	return func() { followed.Add(-n) }, nil
}

// follow starts an old session's subscription to the exchange's target. It returns nil if the session has it already.
func (x *exchange) follow() (_ *following, stop func(), _ error) {
	g, session, uri := x.g, x.session.ID, x.target.shown
	release, err := x.countFollowed(uri)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(g.tasks.Context())
	if fresh, err := g.audience.subscribe(session, uri, &cancel, x.cfg.Limits); !fresh {
		cancel()
		release()
		return nil, nil, err
	}
	stop = func() { g.audience.unsubscribe(session, uri, &cancel) }
	f := x.newFollowing(x.target.server, func(m *wire.Message) { g.audience.streamOf(session).Send(m.Root.Raw()) })
	f.uris[x.target.own] = uri
	f.start(ctx, func() { stop(); release() })
	return f, stop, nil
}

// subscribe serves an old client's resources/subscribe.
func (x *exchange) subscribe() answer {
	if a, done := x.atOwner(x.sessionLease()); done {
		return a
	}
	uri := x.message.Params.Get("uri").Text()
	var err error
	if x.target, err = x.route(relay.Resources, uri); err != nil {
		return x.fail(err)
	}
	f, stop, err := x.follow()
	if f != nil {
		x.out.KeepAlive()
		select {
		case <-f.settled:
			if err = f.err; err == nil && len(f.granted.ResourceSubscriptions) == 0 {
				err = wire.Errorf(mcp.METHOD_NOT_FOUND, "the server does not offer a subscription to this resource")
			}
		case <-x.ctx.Done():
			err = errCancelled
		}
		if err != nil {
			stop()
		}
	}
	if err != nil {
		return x.fail(err)
	}
	x.remember(func(w *sessions.Wishes) {
		if !slices.Contains(w.Subscriptions, uri) && len(w.Subscriptions) < x.cfg.Limits.Subscriptions {
			w.Subscriptions = append(w.Subscriptions, uri)
		}
	})
	return result([]byte("{}"))
}

func (x *exchange) unsubscribe() answer {
	if a, done := x.atOwner(x.sessionLease()); done {
		return a
	}
	uri := x.message.Params.Get("uri").Text()
	x.g.audience.unsubscribe(x.session.ID, uri, nil)
	x.remember(func(w *sessions.Wishes) {
		w.Subscriptions = slices.DeleteFunc(w.Subscriptions, func(other string) bool { return other == uri })
	})
	return result([]byte("{}"))
}

// resubscribe takes up the subscriptions that a session made at a replica that has gone.
func (x *exchange) resubscribe() {
	for _, uri := range x.session.Subscriptions {
		_ = x.awaitLists(func() (found bool) {
			if x.target, found = x.lookUp(relay.Resources, uri); found {
				_, _, _ = x.follow() // the client has had its answer
			}
			return found
		})
	}
}

// listenNew serves a new client's subscriptions/listen.
func (x *exchange) listenNew() answer {
	asked := x.message.Params.Get("notifications")
	if !asked.IsObject() {
		return badParams("subscriptions/listen needs a notifications object")
	}
	filter := relay.FilterOf(asked)
	if limit := x.cfg.Limits.Subscriptions; len(filter.ResourceSubscriptions)+len(filter.TaskIDs) > limit {
		return badParams("a stream can follow at most %d resources and tasks (limits.subscriptions)", limit)
	}
	release, err := x.countFollowed(slices.Concat(filter.ResourceSubscriptions, filter.TaskIDs)...)
	if err != nil {
		return x.fail(err)
	}
	defer release()
	l, ctx, err := x.newListener()
	if err != nil {
		return invalid(http.StatusNotAcceptable, mcp.INVALID_REQUEST, "%v", err)
	}
	defer l.end()
	l.id, l.lists = x.message.ID.Copy(), [relay.Kinds]bool{filter.ToolsListChanged, filter.PromptsListChanged, filter.ResourcesListChanged}
	followings, err := x.planFollowings(filter, l)
	if err == nil {
		err = x.admitListener(l)
	}
	if err != nil {
		return x.fail(err)
	}
	defer x.g.audience.leave(l)

	filter.ResourceSubscriptions, filter.TaskIDs = startFollowings(ctx, followings)
	l.send(wire.NewMessage(wire.Request(nil, mcp.MethodNotificationSubscriptionsAcknowledged, wire.Encode(relay.Listen{Notifications: filter}))))
	x.snapshot = nil // a stream may stay for days, and must not keep an old catalog alive
	x.out.Open(l.end)
	if <-ctx.Done(); x.ctx.Err() != nil {
		return answer{outcome: outcomeOK}
	}
	body := x.complete(struct{}{})
	body.Get("_meta").Set(mcp.MetaKeySubscriptionID, l.id)
	return result(body.Raw())
}

// planFollowings sorts what a filter names by upstream. A URI that is nobody's is left out of the acknowledgement.
func (x *exchange) planFollowings(filter relay.Filter, l *listener) (map[string]*following, error) {
	x.refresh()
	followings := map[string]*following{}
	of := func(t target) *following {
		if followings[t.server.name] == nil {
			followings[t.server.name] = x.newFollowing(t.server, l.send)
		}
		return followings[t.server.name]
	}
	for _, uri := range filter.ResourceSubscriptions {
		if t, err := x.route(relay.Resources, uri); err == nil {
			of(t).uris[t.own] = uri
		}
	}
	for _, id := range filter.TaskIDs {
		t, err := x.openTask(id)
		if err != nil {
			return nil, err
		}
		of(t).tasks[t.own] = id
	}
	return followings, nil
}

// startFollowings returns, by the client's names, what no upstream has refused.
func startFollowings(ctx context.Context, followings map[string]*following) (uris, tasks []string) {
	for _, f := range followings {
		f.start(ctx, func() {})
	}
	deadline := time.Now().Add(acknowledgeWait)
	for _, f := range followings {
		settled := task.Await(ctx, f.settled, max(time.Until(deadline), time.Millisecond))
		keep := func(names map[string]string, granted *[]string) (shown []string) {
			for own, name := range names {
				if !settled {
					shown = append(shown, name)
				} else if _, refused := errors.AsType[*wire.Error](f.err); (f.err != nil && !refused) || slices.Contains(*granted, own) {
					shown = append(shown, name)
				}
			}
			return shown
		}
		uris, tasks = append(uris, keep(f.uris, &f.granted.ResourceSubscriptions)...), append(tasks, keep(f.tasks, &f.granted.TaskIDs)...)
	}
	slices.Sort(uris)
	slices.Sort(tasks)
	return uris, tasks
}
