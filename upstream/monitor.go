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
func (u *Upstream) monitor(ctx context.Context, m *member) error {
	s := m.session
	first, proving := u.server.KeepaliveInterval, m.primary && !u.breaker.closed()
	if proving {
		first = breakerPingDelay
	}
	keepalive, recycle := time.NewTimer(first), time.NewTimer(u.recycleIfDue(m))
	defer keepalive.Stop()
	defer recycle.Stop()
	defer context.AfterFunc(ctx, func() { u.retire(m, context.Cause(ctx)) })()
	for {
		select {
		case <-m.active.Done():
			return context.Cause(m.active)
		case <-s.conn.Context().Done():
			return context.Cause(s.conn.Context())
		case <-recycle.C:
			recycle.Reset(u.recycleIfDue(m))
			continue
		case <-keepalive.C:
			if keepalive.Reset(u.server.KeepaliveInterval); !proving && u.isBusy(m) {
				continue
			}
		case <-s.pingRequested:
			// A child that runs one thing at a time cannot answer now, and ending it would end its call.
			if !s.traits.Concurrent && u.isBusy(m) {
				continue
			}
		case <-s.pingForced:
		}
		switch err := s.keepalive(m.active, keepaliveTimeout); {
		case m.active.Err() != nil:
		case err == nil && proving:
			proving = false
			u.breaker.reset()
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
func (u *Upstream) recycleIfDue(m *member) time.Duration {
	idle, lifetime := never, never
	if !m.primary {
		idle = u.server.Pool.SessionIdleTimeout
	}
	if u.server.IsChild() && u.server.IdleTimeout > 0 {
		idle = min(idle, u.server.IdleTimeout)
	}
	if u.server.IsChild() && u.server.MaxLifetime > 0 {
		lifetime = u.server.MaxLifetime - time.Since(m.created)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if m.idle() {
		idle -= time.Since(m.lastUsed)
	}
	if m.expired = lifetime <= 0; idle <= 0 || (m.expired && m.leases[forCall] == 0) {
		u.retireLocked(m, errRecycled)
	}
	if m.expired || idle <= 0 {
		return never
	}
	return min(idle, lifetime)
}

// closeWhenDrained closes a session that tend has given up. Its calls finish first,
// unless they share the connection that has failed.
func (u *Upstream) closeWhenDrained(m *member, cause error) {
	u.retire(m, cause)
	s := m.session
	planned := errors.Is(cause, errRecycled) || errors.Is(cause, errReconnect) || errors.Is(cause, errSessionEnded)
	if (!planned && !s.traits.StreamPerRequest) || !u.isBusy(m) {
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
	if !u.goroutines.Go(finish) {
		s.close()
	}
}
