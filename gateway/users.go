package gateway

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// This file serves upstreams with catalog: user. Each user gets a whole instance
// of one, with its own lists, state and breaker, so nothing of one user's can
// reach another, and one user's bad token troubles nobody else.

type users struct {
	mu   sync.Mutex
	byID map[string]*user
}

type user struct {
	// caller is the one whose credential lasts longest, for requests that no call is behind.
	caller atomic.Pointer[identity.Caller]
	dirty  atomic.Bool

	mu      sync.Mutex
	servers map[string]*server
	// built is the user's snapshot, made from base.
	base, built *snapshot
	seen        time.Time
}

func (us *users) of(caller *identity.Caller) *user {
	us.mu.Lock()
	defer us.mu.Unlock()
	u := us.byID[caller.ID()]
	if u == nil {
		if us.byID == nil {
			us.byID = map[string]*user{}
		}
		u = &user{servers: map[string]*server{}}
		us.byID[caller.ID()] = u
	}
	if known := u.caller.Load(); known == nil || !caller.Expiry.Before(known.Expiry) {
		u.caller.Store(caller)
	}
	return u
}

func (us *users) all() []*user {
	us.mu.Lock()
	defer us.mu.Unlock()
	return slices.Collect(maps.Values(us.byID))
}

// take removes the instances that pick chooses, for the caller to close.
func (us *users) take(pick func(*user, *server) bool) (taken []*server) {
	for _, u := range us.all() {
		u.mu.Lock()
		for name, s := range u.servers {
			if pick(u, s) {
				delete(u.servers, name)
				taken, u.base, u.built = append(taken, s), nil, nil
			}
		}
		u.mu.Unlock()
	}
	return taken
}

// instances returns the users' instances of an upstream; with ids, only those users'.
func (us *users) instances(name string, ids ...string) (found []*server) {
	us.take(func(u *user, s *server) bool {
		if s.name == name && (ids == nil || slices.Contains(ids, u.caller.Load().ID())) {
			found = append(found, s)
		}
		return false
	})
	return found
}

// personalise adds a caller's own upstreams to a snapshot, and starts those that the rules let them reach.
func (g *Gateway) personalise(base *snapshot, caller *identity.Caller, access *auth.Access) *snapshot {
	if len(base.perUser) == 0 || access == nil {
		return base
	}
	u := g.users.of(caller)
	u.mu.Lock()
	defer u.mu.Unlock()
	// Read again under the lock, which a reload takes after its swap: no instance of an old config can be left behind.
	if current := g.current.Load(); current.generation != base.generation || g.tasks.Context().Err() != nil {
		return base
	}
	u.seen = time.Now()
	for _, name := range base.perUser {
		if u.servers[name] == nil && access.Reaches(name) {
			u.servers[name], u.base = g.startInstance(base, name, u), nil
		}
	}
	if dirty := u.dirty.Swap(false); dirty || u.base != base {
		g.rebuild(u, base)
	}
	return u.built
}

func (g *Gateway) startInstance(base *snapshot, name string, u *user) *server {
	s := *base.upstreams[name]
	setup := g.setupOf(base.cfg, &s)
	setup.Log = g.log.With("user", u.caller.Load().Name)
	setup.Owner = func() relay.Client { return relay.Client{Caller: u.caller.Load()} }
	setup.Changed = func() {
		u.dirty.Store(true)
		g.usersChanged.Raise()
	}
	s.Upstream, s.started = upstream.New(setup), time.Now()
	return &s
}

func (g *Gateway) rebuild(u *user, base *snapshot) {
	next := &snapshot{generation: base.generation, replaced: base.replaced, own: map[string]*server{}, sources: slices.Clone(base.sources)}
	for i, shared := range next.sources {
		placeholder, running := base.upstreams[shared.Name], u.servers[shared.Name]
		if running == nil || running.fingerprint != placeholder.fingerprint {
			continue
		}
		own := *running
		own.cfg = placeholder.cfg
		source, settled := g.sourceOf(&own)
		source.Connect = own.cfg.OAuth.PerUser && own.Health().State == relay.LoginRequired
		next.own[own.name], next.sources[i] = &own, source
		if !settled {
			next.unsettledSince = own.started
		}
	}
	var earlier *catalog.Catalog
	if u.built != nil && u.built.generation == base.generation {
		earlier = u.built.catalog
	}
	next.catalog = base.builder.Build(next.sources, earlier, base.catalog)
	u.base, u.built = base, next
	for name := range next.own {
		g.noteQuarantines(name, earlier, next.catalog)
	}
}

// userCatalogs returns the catalog of each user who has an instance of an upstream.
func (g *Gateway) userCatalogs(base *snapshot, name string) (catalogs []*catalog.Catalog) {
	if !slices.Contains(base.perUser, name) {
		return nil
	}
	for _, u := range g.users.all() {
		u.mu.Lock()
		if u.servers[name] != nil {
			if u.dirty.Swap(false) || u.base != base {
				g.rebuild(u, base)
			}
			catalogs = append(catalogs, u.built.catalog)
		}
		u.mu.Unlock()
	}
	return catalogs
}

// awaitsOwnLists reports whether one of the user's upstreams is still worth waiting for.
func (s *snapshot) awaitsOwnLists() bool { return time.Since(s.unsettledSince) < s.cfg.StartupWait }

// releaseAbsentUsers closes the instances of users who have neither called nor listened for a while.
func (g *Gateway) releaseAbsentUsers() {
	g.swapping.Lock()
	g.announce() // which counts each listener's user as seen
	g.swapping.Unlock()
	g.retire(g.users.take(func(u *user, s *server) bool {
		return time.Since(u.seen) > max(s.cfg.Pool.SessionIdleTimeout, time.Minute)
	})...)
}
