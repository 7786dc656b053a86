package upstream

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

const (
	keepaliveTimeout = 10 * time.Second
	// breakerPingDelay is how soon a new connection is tested when the breaker is waiting on it.
	breakerPingDelay = time.Second
	never            = time.Duration(math.MaxInt64 / 2)
)

// Why the gateway ends a connection that works.
var (
	errRecycled  = errors.New("the gateway recycled the connection")
	errReconnect = errors.New("an operator asked for a reconnect")
)

// monitor watches over one session until it ends or is retired, and returns why.
func (p *pool) monitor(ctx context.Context, m *member) error {
	s := m.session
	first, proving := p.u.server.KeepaliveInterval, m.primary && !p.u.breaker.closed()
	if proving {
		first = breakerPingDelay
	}
	keepalive, recycle := time.NewTimer(first), time.NewTimer(p.recycleIfDue(m))
	defer keepalive.Stop()
	defer recycle.Stop()
	defer context.AfterFunc(ctx, func() { p.retire(m, context.Cause(ctx)) })()
	for {
		select {
		case <-m.active.Done():
			return context.Cause(m.active)
		case <-s.conn.Context().Done():
			return context.Cause(s.conn.Context())
		case <-recycle.C:
			recycle.Reset(p.recycleIfDue(m))
			continue
		case <-keepalive.C:
			if keepalive.Reset(p.u.server.KeepaliveInterval); !proving && p.isBusy(m) {
				continue
			}
		case <-s.pingRequested:
			// A child that runs one thing at a time cannot answer now, and ending it would end its call.
			if !s.traits.Concurrent && p.isBusy(m) {
				continue
			}
		case <-s.pingForced:
		}
		switch err := s.keepalive(m.active, keepaliveTimeout); {
		case m.active.Err() != nil:
		case err == nil && proving:
			proving = false
			p.u.breaker.reset()
		case err == nil:
		case !m.primary && s.traits.SurvivesNetworkFaults && !transport.Details(err).Stale:
			// The caller's state is with the upstream, and may outlast a fault of the network.
		case s.conn.Context().Err() != nil:
			return context.Cause(s.conn.Context())
		default:
			return err
		}
	}
}

// recycleIfDue retires a session that has been idle or alive too long, and
// returns when to look again. A running call always finishes first.
func (p *pool) recycleIfDue(m *member) time.Duration {
	idle, lifetime := never, never
	if !m.primary {
		idle = p.u.server.Pool.SessionIdleTimeout
	}
	if p.u.server.IsChild() && p.u.server.IdleTimeout > 0 {
		idle = min(idle, p.u.server.IdleTimeout)
	}
	if p.u.server.IsChild() && p.u.server.MaxLifetime > 0 {
		lifetime = p.u.server.MaxLifetime - time.Since(m.created)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.idle() {
		idle -= time.Since(m.lastUsed)
	}
	if m.expired = lifetime <= 0; idle <= 0 || (m.expired && m.leases[forCall] == 0) {
		p.retireLocked(m, errRecycled)
	}
	if m.expired || idle <= 0 {
		return never
	}
	return min(idle, lifetime)
}

// closeWhenDrained closes a session that tend has given up. Its calls finish first,
// unless they share the connection that has failed.
func (p *pool) closeWhenDrained(m *member, cause error) {
	p.retire(m, cause)
	s := m.session
	planned := errors.Is(cause, errRecycled) || errors.Is(cause, errReconnect) || errors.Is(cause, errSessionEnded)
	if (!planned && !s.traits.StreamPerRequest) || !p.isBusy(m) {
		s.close()
		return
	}
	finish := func(ctx context.Context) {
		select {
		case <-m.drained:
		case <-s.conn.Context().Done():
		case <-ctx.Done():
		}
		s.close()
	}
	if !p.u.goroutines.Go(finish) {
		s.close()
	}
}

// requestPing asks for a keepalive on a session that has just failed a call, and on the primary.
func (p *pool) requestPing(s *session) {
	s.pingRequested.Raise()
	p.mu.Lock()
	defer p.mu.Unlock()
	if primary := p.u.supervisor.primary; primary != nil && !p.u.server.IsChild() {
		primary.session.pingRequested.Raise()
	}
}
