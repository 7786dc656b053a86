package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// pool holds an upstream's sessions, by whom they serve. Upstream.mu guards all of it.
type pool struct {
	groups map[poolKey]*sessionGroup
	// sessions counts the members other than the primary.
	sessions int
}

// sessionGroup is the sessions of one isolation key.
type sessionGroup struct {
	members []*member
	// breaker is set for a caller's own children, whose failures are that caller's alone.
	breaker *breaker
}

// leaseKind is what a session is leased for.
type leaseKind int

const (
	forCall  leaseKind = iota
	forWatch           // a watch keeps it open, without making it busy
)

// member is one session's place in the pool.
type member struct {
	key     poolKey
	primary bool
	created time.Time
	// ready is closed once session or err is set.
	ready   chan struct{}
	session *session
	err     error
	// active ends when the member is retired; drained is raised when its last call then ends.
	active     context.Context
	deactivate context.CancelCauseFunc
	drained    task.Signal

	leases   [2]int
	lastUsed time.Time
	expired  bool // past its lifetime
}

func (m *member) idle() bool { return m.leases == [2]int{} }

func (m *member) usable() bool {
	return m != nil && m.active.Err() == nil && (m.session == nil || m.session.conn.Context().Err() == nil)
}

var errSessionEnded = errors.New("the client ended its session")

func (u *Upstream) groupOf(key poolKey) *sessionGroup {
	g := u.pool.groups[key]
	if g == nil {
		g = new(sessionGroup)
		u.pool.groups[key] = g
	}
	return g
}

func (u *Upstream) addMember(key poolKey) *member {
	m := &member{key: key, created: time.Now(), lastUsed: time.Now(), ready: make(chan struct{}), drained: task.NewSignal()}
	m.active, m.deactivate = context.WithCancelCause(context.Background())
	g := u.groupOf(key)
	g.members = append(g.members, m)
	return m
}

// addPrimary makes the supervisor's session the primary.
func (u *Upstream) addPrimary(s *session) *member {
	u.mu.Lock()
	defer u.mu.Unlock()
	m := u.addMember(primaryKey)
	m.primary, m.session, u.life.primary = true, s, m
	close(m.ready)
	return m
}

// lease returns an open session for the key. The caller releases it.
func (u *Upstream) lease(ctx context.Context, key poolKey, client relay.Client, purpose leaseKind) (*member, error) {
	for {
		m, err := u.pick(key, client, purpose)
		switch {
		case err != nil:
			return nil, err
		case m == nil:
			if err := u.waitUntilConnected(ctx, purpose == forCall); err != nil {
				return nil, err
			}
			continue
		}
		if !task.AwaitClosed(ctx, m.ready) {
			err = context.Cause(ctx)
		} else if err = m.err; err == nil {
			return m, nil
		}
		u.release(m, purpose)
		failure := *transport.Details(err)
		failure.NotRun, failure.Stale = true, false
		return nil, &failure
	}
}

// pick leases the least busy session, or starts one. It returns nil if the upstream must connect first.
func (u *Upstream) pick(key poolKey, client relay.Client, purpose leaseKind) (best *member, _ error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closing && purpose == forWatch {
		return nil, relay.ErrReplaced
	}
	primary := u.life.primary
	up := u.life.state == relay.Connected && primary.usable()
	var members []*member
	if g := u.pool.groups[key]; g != nil {
		members = g.members
	}
	count := 0
	for _, m := range members {
		if m.usable() {
			if count++; best == nil || (purpose == forCall && m.leases[forCall] < best.leases[forCall]) {
				best = m
			}
		}
	}
	switch {
	case !up && best == nil:
		return nil, nil
	case !up:
	case primary.session.stateless:
		best = primary
	case best == nil || (purpose == forCall && best.leases[forCall] > 0 && count < u.server.Pool.Size):
		if u.pool.sessions < u.server.Pool.MaxSessions || (best == nil && u.evictIdlest()) {
			best = u.openMember(key, client)
		} else if best == nil {
			return nil, fault.New(fault.Overloaded, "The server %s has no room for another session. Nothing was sent. Retry in a few seconds.", u.setup.Name).
				After(time.Second).Because("all of pool.max_sessions are in use")
		}
	}
	best.leases[purpose]++
	return best, nil
}

// openMember opens a session in the background, where it outlives the call that needed it.
func (u *Upstream) openMember(key poolKey, client relay.Client) *member {
	m := u.addMember(key)
	u.pool.sessions++
	offered := u.sessionOwner(client, key)
	opened := func(s *session, err error) {
		if m.session, m.err = s, err; err != nil {
			u.retireLocked(m, err)
		}
		close(m.ready)
	}
	started := u.goroutines.Go(func(ctx context.Context) {
		s, err := u.connect(ctx, offered)
		u.mu.Lock()
		opened(s, err)
		u.mu.Unlock()
		if err == nil {
			err = u.monitor(ctx, m)
			u.closeWhenDrained(m, err)
		}
		u.log.Debug("a caller's upstream session ended", "cause", u.errorText(err))
	})
	if !started {
		opened(nil, relay.ErrReplaced)
	}
	return m
}

// evictIdlest retires the session that has been idle longest, and reports whether there was one.
func (u *Upstream) evictIdlest() bool {
	var oldest *member
	for _, g := range u.pool.groups {
		for _, m := range g.members {
			if !m.primary && m.idle() && (oldest == nil || m.lastUsed.Before(oldest.lastUsed)) {
				oldest = m
			}
		}
	}
	if oldest != nil {
		u.retireLocked(oldest, errRecycled)
	}
	return oldest != nil
}

func (u *Upstream) release(m *member, purpose leaseKind) {
	u.mu.Lock()
	defer u.mu.Unlock()
	m.leases[purpose]--
	m.lastUsed = time.Now()
	if m.leases[forCall] > 0 {
		return
	}
	if m.expired {
		u.retireLocked(m, errRecycled)
	}
	if m.active.Err() != nil {
		m.drained.Raise()
	}
}

func (u *Upstream) isBusy(m *member) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return m.leases[forCall] > 0
}

// retire takes a session out of the pool. Whoever tends it then closes it.
func (u *Upstream) retire(m *member, cause error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.retireLocked(m, cause)
}

func (u *Upstream) retireLocked(m *member, cause error) {
	if m.active.Err() != nil {
		return
	}
	if m.deactivate(cause); !m.primary {
		u.pool.sessions--
	}
	g := u.pool.groups[m.key]
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	if len(g.members) == 0 && (g.breaker == nil || errors.Is(cause, errRecycled) || errors.Is(cause, errSessionEnded) || errors.Is(cause, errReconnect)) {
		delete(u.pool.groups, m.key)
	}
}

func (u *Upstream) retireAll(cause error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, g := range u.pool.groups {
		for len(g.members) > 0 {
			u.retireLocked(g.members[0], cause)
		}
	}
	clear(u.pool.groups)
}

// breakerForLocked returns the breaker that judges the key's calls. Call it with mu held.
func (u *Upstream) breakerForLocked(key poolKey) *breaker {
	if key == primaryKey || !u.server.IsChild() {
		return u.breaker
	}
	// A group outlives its crashed child, to remember the failures, but not without bound.
	if _, known := u.pool.groups[key]; !known && len(u.pool.groups) > 4*u.server.Pool.MaxSessions {
		for other, g := range u.pool.groups {
			if len(g.members) == 0 {
				delete(u.pool.groups, other)
			}
		}
	}
	g := u.groupOf(key)
	if g.breaker == nil {
		g.breaker = newBreaker(u.server.Breaker, u.log.With("user", key.user))
	}
	return g.breaker
}
