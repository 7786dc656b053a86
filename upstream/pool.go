package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// pool holds an upstream's sessions, grouped by whom they serve. It opens sessions
// on demand (this file), checks on them (monitor.go) and decides who shares one (isolation.go).
type pool struct {
	u *Upstream

	mu     *sync.Mutex // Upstream.mu
	groups map[poolKey]*sessionGroup
	// sessions counts the members other than the primary.
	sessions int
}

func newPool(u *Upstream) *pool {
	return &pool{u: u, mu: &u.mu, groups: map[poolKey]*sessionGroup{}}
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

func (p *pool) groupOf(key poolKey) *sessionGroup {
	g := p.groups[key]
	if g == nil {
		g = new(sessionGroup)
		p.groups[key] = g
	}
	return g
}

func (p *pool) addMember(key poolKey) *member {
	m := &member{key: key, created: time.Now(), lastUsed: time.Now(), ready: make(chan struct{}), drained: task.NewSignal()}
	m.active, m.deactivate = context.WithCancelCause(context.Background())
	g := p.groupOf(key)
	g.members = append(g.members, m)
	return m
}

// addPrimary makes the supervisor's session the primary.
func (p *pool) addPrimary(s *session) *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.addMember(primaryKey)
	m.primary, m.session, p.u.supervisor.primary = true, s, m
	close(m.ready)
	return m
}

// lease returns an open session for the key. The caller releases it.
func (p *pool) lease(ctx context.Context, key poolKey, client relay.Client, purpose leaseKind) (*member, error) {
	for {
		m, err := p.pick(key, client, purpose)
		switch {
		case err != nil:
			return nil, err
		case m == nil:
			if err := p.u.supervisor.waitUntilConnected(ctx, purpose == forCall); err != nil {
				return nil, err
			}
			continue
		}
		if !task.AwaitClosed(ctx, m.ready) {
			err = context.Cause(ctx)
		} else if err = m.err; err == nil {
			return m, nil
		}
		p.release(m, purpose)
		failure := *transport.Details(err)
		failure.NotRun, failure.Stale = true, false
		return nil, &failure
	}
}

// pick leases the least busy session, or starts one. It returns nil if the upstream must connect first.
func (p *pool) pick(key poolKey, client relay.Client, purpose leaseKind) (best *member, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.u.closing && purpose == forWatch {
		return nil, relay.ErrReplaced
	}
	primary := p.u.supervisor.primary
	up := p.u.supervisor.state == relay.Connected && primary.usable()
	var members []*member
	if g := p.groups[key]; g != nil {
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
	case best == nil || (purpose == forCall && best.leases[forCall] > 0 && count < p.u.server.Pool.Size):
		if p.sessions < p.u.server.Pool.MaxSessions || (best == nil && p.evictIdlest()) {
			best = p.openMember(key, client)
		} else if best == nil {
			return nil, fault.New(fault.Overloaded, "The server %s has no room for another session. Nothing was sent. Retry in a few seconds.", p.u.setup.Name).
				After(time.Second).Because("all of pool.max_sessions are in use")
		}
	}
	best.leases[purpose]++
	return best, nil
}

// openMember opens a session in the background, where it outlives the call that needed it.
func (p *pool) openMember(key poolKey, client relay.Client) *member {
	m := p.addMember(key)
	p.sessions++
	offered := p.sessionOwner(client, key)
	opened := func(s *session, err error) {
		if m.session, m.err = s, err; err != nil {
			p.retireLocked(m, err)
		}
		close(m.ready)
	}
	started := p.u.goroutines.Go(func(ctx context.Context) {
		s, err := p.u.connector.connect(ctx, offered)
		p.mu.Lock()
		opened(s, err)
		p.mu.Unlock()
		if err == nil {
			err = p.monitor(ctx, m)
			p.closeWhenDrained(m, err)
		}
		p.u.log.Debug("a caller's upstream session ended", "cause", p.u.errorText(err))
	})
	if !started {
		opened(nil, relay.ErrReplaced)
	}
	return m
}

// evictIdlest retires the session that has been idle longest, and reports whether there was one.
func (p *pool) evictIdlest() bool {
	var oldest *member
	for _, g := range p.groups {
		for _, m := range g.members {
			if !m.primary && m.idle() && (oldest == nil || m.lastUsed.Before(oldest.lastUsed)) {
				oldest = m
			}
		}
	}
	if oldest != nil {
		p.retireLocked(oldest, errRecycled)
	}
	return oldest != nil
}

func (p *pool) release(m *member, purpose leaseKind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.leases[purpose]--
	m.lastUsed = time.Now()
	if m.leases[forCall] > 0 {
		return
	}
	if m.expired {
		p.retireLocked(m, errRecycled)
	}
	if m.active.Err() != nil {
		m.drained.Raise()
	}
}

func (p *pool) isBusy(m *member) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return m.leases[forCall] > 0
}

// retire takes a session out of the pool. Whoever tends it then closes it.
func (p *pool) retire(m *member, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireLocked(m, cause)
}

func (p *pool) retireLocked(m *member, cause error) {
	if m.active.Err() != nil {
		return
	}
	if m.deactivate(cause); !m.primary {
		p.sessions--
	}
	g := p.groups[m.key]
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	if len(g.members) == 0 && (g.breaker == nil || errors.Is(cause, errRecycled) || errors.Is(cause, errSessionEnded) || errors.Is(cause, errReconnect)) {
		delete(p.groups, m.key)
	}
}

func (p *pool) retireAll(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, g := range p.groups {
		for len(g.members) > 0 {
			p.retireLocked(g.members[0], cause)
		}
	}
	clear(p.groups)
}

// breakerForLocked returns the breaker that judges the key's calls. Call it with mu held.
func (p *pool) breakerForLocked(key poolKey) *breaker {
	if key == primaryKey || !p.u.server.IsChild() {
		return p.u.breaker
	}
	// A group outlives its crashed child, to remember the failures, but not without bound.
	if _, known := p.groups[key]; !known && len(p.groups) > 4*p.u.server.Pool.MaxSessions {
		for other, g := range p.groups {
			if len(g.members) == 0 {
				delete(p.groups, other)
			}
		}
	}
	g := p.groupOf(key)
	if g.breaker == nil {
		g.breaker = newBreaker(p.u.server.Breaker, p.u.log.With("user", key.user))
	}
	return g.breaker
}
