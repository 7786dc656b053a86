package snapshot

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// Users runs the upstreams that have catalog: user. Each user gets a whole instance
// of such an upstream, with its own lists, state and breaker, so nothing of one
// user's can reach another, and one user's bad token troubles nobody else.
type Users struct {
	launcher *launcher
	pins     *Pins
	current  func() *Snapshot
	// onChange is called when what some user sees has changed.
	onChange func()

	mu   sync.Mutex
	byID map[string]*user
}

type user struct {
	// caller has the user's longest-lasting credential, for the instances' own requests.
	caller atomic.Pointer[identity.Caller]
	// dirty is set when an instance has changed since the snapshot was built.
	dirty atomic.Bool

	mu        sync.Mutex
	instances map[string]*Server
	// snapshot is the user's, and was built from base.
	snapshot, base *Snapshot
	seen           time.Time
}

// Snapshot adds a caller's own upstreams to the shared snapshot, and starts those that the rules let the caller reach.
func (us *Users) Snapshot(shared *Snapshot, caller *identity.Caller, access *auth.Access) *Snapshot {
	if len(shared.PerUser) == 0 || access == nil {
		return shared
	}
	u := us.userOf(caller)
	u.mu.Lock()
	defer u.mu.Unlock()
	// A reload takes this lock after its swap, so no instance of an old config can be left behind.
	if us.current().Generation != shared.Generation || us.launcher.options.Background.Context().Err() != nil {
		return shared
	}
	u.seen = time.Now()
	for _, name := range shared.PerUser {
		if u.instances[name] == nil && access.Reaches(name) {
			u.instances[name] = us.launcher.startInstance(shared.Generation, name, u.caller.Load, func() {
				u.dirty.Store(true)
				us.onChange()
			})
			u.base = nil
		}
	}
	return us.snapshotOf(u, shared)
}

func (us *Users) userOf(caller *identity.Caller) *user {
	us.mu.Lock()
	defer us.mu.Unlock()
	u := us.byID[caller.ID()]
	if u == nil {
		u = &user{instances: map[string]*Server{}}
		us.byID[caller.ID()] = u
	}
	if known := u.caller.Load(); known == nil || !caller.Expiry.Before(known.Expiry) {
		u.caller.Store(caller)
	}
	return u
}

// snapshotOf rebuilds the user's snapshot if it is out of date. Call it with u.mu held.
func (us *Users) snapshotOf(u *user, shared *Snapshot) *Snapshot {
	dirty := u.dirty.Swap(false)
	if !dirty && u.base == shared {
		return u.snapshot
	}
	next := &Snapshot{
		Generation:   shared.Generation,
		instances:    map[string]*Server{},
		sources:      slices.Clone(shared.sources),
		replaced:     shared.replaced,
		awaitedSince: shared.awaitedSince,
	}
	for i, sharedSource := range shared.sources {
		placeholder, running := shared.Servers[sharedSource.Name], u.instances[sharedSource.Name]
		if running == nil || running.fingerprint != placeholder.fingerprint {
			continue
		}
		instance := *running
		instance.Config = placeholder.Config
		source, settled := sourceOf(&instance, us.pins)
		source.Connect = instance.Config.OAuth.PerUser && instance.Health().State == relay.LoginRequired
		next.instances[instance.Name] = &instance
		next.sources[i] = source
		if !settled {
			next.noteUnsettled(&instance)
		}
	}
	var earlier *catalog.Catalog
	if u.snapshot != nil && u.snapshot.Generation == shared.Generation {
		earlier = u.snapshot.Catalog
	}
	next.Catalog = shared.builder.Build(next.sources, earlier, shared.Catalog)
	u.snapshot, u.base = next, shared
	for name := range next.instances {
		us.pins.auditQuarantines(name, earlier, next.Catalog)
	}
	return next
}

// each visits every user, with that user's lock held.
func (us *Users) each(visit func(*user)) {
	us.mu.Lock()
	all := slices.Collect(maps.Values(us.byID))
	us.mu.Unlock()
	for _, u := range all {
		u.mu.Lock()
		visit(u)
		u.mu.Unlock()
	}
}

// Instances returns every user's instance of an upstream.
func (us *Users) Instances(name string) []*Server {
	var found []*Server
	us.each(func(u *user) {
		if instance := u.instances[name]; instance != nil {
			found = append(found, instance)
		}
	})
	return found
}

// Instance returns one user's instance of an upstream, or nil.
func (us *Users) Instance(name, callerID string) *Server {
	us.mu.Lock()
	u := us.byID[callerID]
	us.mu.Unlock()
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.instances[name]
}

// Catalogs returns the catalog of each user who has an instance of an upstream.
func (us *Users) Catalogs(shared *Snapshot, name string) []*catalog.Catalog {
	if !slices.Contains(shared.PerUser, name) {
		return nil
	}
	var catalogs []*catalog.Catalog
	us.each(func(u *user) {
		if u.instances[name] != nil {
			catalogs = append(catalogs, us.snapshotOf(u, shared).Catalog)
		}
	})
	return catalogs
}

// Stop closes an instance at once, failing its calls. Its user's next request starts another.
func (us *Users) Stop(instance *Server) {
	us.remove(func(_ *user, other *Server) bool { return other == instance })
	now, cancel := context.WithCancel(context.Background())
	cancel()
	instance.Close(now)
}

// remove takes out the instances that pick chooses, for the caller to close.
func (us *Users) remove(pick func(*user, *Server) bool) []*Server {
	var removed []*Server
	us.each(func(u *user) {
		for name, instance := range u.instances {
			if pick(u, instance) {
				delete(u.instances, name)
				u.snapshot, u.base = nil, nil
				removed = append(removed, instance)
			}
		}
	})
	return removed
}
