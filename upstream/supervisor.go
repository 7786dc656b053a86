package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file is the upstream's state machine. Only supervise changes the state.
//
//	connecting ──▶ connected ──▶ dormant ──(a call)──▶ connecting
//	    │            ▲   │
//	    │            │   ▼
//	    │           degraded
//	    ▼               │
//	  parked ◀──────────┘        parked ──(a probe that works)──▶ connected
//
// login_required is like parked, and is left by the reconnect that follows a login.

const (
	// restartWait is how long a call waits for a child that died or was recycled.
	restartWait = 15 * time.Second
	// A call may bring a parked upstream's probe forward this often, less and less so.
	minEarlyProbeCooldown, maxEarlyProbeCooldown = 30 * time.Second, 600 * time.Second
)

// life is the state that the supervisor publishes.
type life struct {
	state relay.State
	since time.Time
	// changed is closed and replaced at each transition.
	changed chan struct{}
	// primary is the discovery session, while the state is connected.
	primary *member

	// attempts numbers the connects that were begun; lastFailed is the latest that did not succeed.
	attempts, lastFailed int
	connects             int
	lastError            string
	lastErrorAt          time.Time
	nextRetry            time.Time

	// loginErr is what calls are told while a login is required.
	loginErr error

	earlyProbeAt       time.Time
	earlyProbeCooldown time.Duration
}

// retryBudget decides what follows a failure.
type retryBudget struct {
	backoff       backoff
	spent         int
	everConnected bool // ever
	// grace forgives one failure that looks permanent.
	grace  bool
	parked bool
}

func (b *retryBudget) refill() {
	b.backoff.reset()
	b.spent, b.parked = 0, false
}

func (u *Upstream) afterFailure(b *retryBudget, err error) (relay.State, time.Duration) {
	allowed, state := u.server.Reconnect.InitialRetries, relay.Connecting
	if b.everConnected {
		allowed, state = u.server.Reconnect.Retries, relay.Degraded
	}
	if transport.Details(err).Permanent {
		b.parked, b.grace = b.parked || !b.grace, false
	}
	if b.spent++; b.parked || b.spent > allowed {
		b.parked = true
		return relay.Parked, u.server.Reconnect.ParkedInterval
	}
	return state, b.backoff.next()
}

func (u *Upstream) run(ctx context.Context) {
	budget := retryBudget{backoff: newBackoff(u.server.Reconnect.MaxBackoff)}
	// Only this goroutine writes the state, so it may read it without the lock.
	state, due := u.life.state, time.Time{}
	early := state == relay.Dormant && u.waitForRetry(ctx, state, due, &budget)
	for ctx.Err() == nil {
		if state == relay.Dormant {
			u.setState(relay.Connecting, nil, time.Time{})
		}
		began := time.Now()
		connected, err := u.connectAndMonitor(ctx, state == relay.Parked)
		if ctx.Err() != nil {
			return
		}
		// A server whose sessions expire sooner than a keepalive comes has still answered that keepalive.
		expired := transport.Details(err).Stale && time.Since(began) >= u.server.KeepaliveInterval
		proven := connected && (u.provenHealthy.Load() || expired)
		budget.everConnected = budget.everConnected || connected
		if proven {
			budget.refill()
			budget.grace = true
		}
		switch {
		case errors.Is(err, errRecycled):
			state, due, err = relay.Dormant, time.Time{}, nil
		case errors.Is(err, errReconnect):
			u.resetForReconnect(&budget)
			state, due, err = relay.Connecting, time.Now(), nil
		case needsLogin(err):
			state, due = relay.LoginRequired, time.Now().Add(u.server.Reconnect.ParkedInterval)
		case proven && transport.Details(err).Stale:
			state, due = relay.Degraded, time.Now()
		case early && !connected && state != relay.Parked && time.Now().Before(due) && !transport.Details(err).Permanent:
			// An attempt that a call brought forward costs nothing, and the schedule stands.
		default:
			var wait time.Duration
			state, wait = u.afterFailure(&budget, err)
			due = time.Now().Add(wait)
		}
		u.setStateAfterAttempt(connected, state, err, due)
		u.lister.markSettled()
		early = u.waitForRetry(ctx, state, due, &budget)
	}
}

func needsLogin(err error) bool {
	refusal, ok := errors.AsType[*fault.Error](err)
	return ok && refusal.Reason == fault.LoginRequired
}

// connectAndMonitor connects, and tends the connection until it ends.
func (u *Upstream) connectAndMonitor(ctx context.Context, parked bool) (connected bool, _ error) {
	u.provenHealthy.Store(false)
	u.mu.Lock()
	u.life.attempts++
	u.mu.Unlock()
	// An operator's reconnect does not wait for a handshake that hangs.
	attempt, abandon := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-u.reconnect:
			abandon(errReconnect)
		case <-attempt.Done():
		}
	}()
	defer func() {
		abandon(nil)
		<-watched
	}()

	if parked {
		u.dialer.reset()
	}
	s, err := u.connectWithPreflight(attempt, u.sessionOwner(relay.Client{}, primaryKey))
	if err == nil {
		if err = u.lister.start(attempt, s); err != nil {
			s.close()
		}
	}
	if err == nil {
		m := u.addPrimary(s)
		u.setState(relay.Connected, nil, time.Time{})
		err, connected = u.monitor(attempt, m), true
		u.closeWhenDrained(m, err)
	}
	abandon(nil)
	if <-watched; errors.Is(context.Cause(attempt), errReconnect) {
		err = errReconnect
	}
	return connected, err
}

// waitForRetry waits until due, or for ever if that is zero. It reports whether a call cut the wait short.
func (u *Upstream) waitForRetry(ctx context.Context, state relay.State, due time.Time, budget *retryBudget) (early bool) {
	var timeout <-chan time.Time
	if !due.IsZero() {
		timer := time.NewTimer(time.Until(due))
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-u.wake:
		return state != relay.Dormant
	case <-u.reconnect:
		u.resetForReconnect(budget)
		u.setState(relay.Connecting, nil, time.Time{})
	case <-timeout:
	case <-ctx.Done():
	}
	return false
}

// resetForReconnect does what an operator's reconnect promises.
func (u *Upstream) resetForReconnect(budget *retryBudget) {
	budget.refill()
	u.breaker.reset()
	u.retireAll(errReconnect)
	u.dialer.reset()
}

// setStateAfterAttempt is enter at the end of a run. Calls that wait for a connect learn here that it failed.
func (u *Upstream) setStateAfterAttempt(connected bool, state relay.State, err error, due time.Time) {
	if !connected && err != nil {
		u.mu.Lock()
		u.life.lastFailed = u.life.attempts
		u.mu.Unlock()
	}
	u.setState(state, err, due)
}

// setState publishes a transition.
func (u *Upstream) setState(state relay.State, err error, due time.Time) {
	u.mu.Lock()
	l := &u.life
	previous, previousError := l.state, l.lastError
	if state != previous {
		l.state, l.since = state, time.Now()
	}
	if l.nextRetry = due; err != nil {
		l.lastError, l.lastErrorAt, l.loginErr = u.errorText(err), time.Now(), err
	}
	if state == relay.Connected {
		l.connects++
		l.earlyProbeAt, l.earlyProbeCooldown = time.Time{}, 0
	}
	cause := l.lastError
	// Waiting calls see the change and ask again if they need to.
	u.wake.Clear()
	close(l.changed)
	l.changed = make(chan struct{})
	u.mu.Unlock()

	switch {
	case err != nil && (state != previous || cause != previousError):
		u.log.Warn("upstream is down", "state", state, "cause", cause, "retry_in", time.Until(due).Round(100*time.Millisecond).String())
	case state == relay.Connected:
		offer := u.lister.current.Load().Offer
		u.log.Info("upstream is connected", "transport", offer.Transport, "protocol", offer.Version)
	case state != previous && state == relay.Dormant:
		u.log.Info("upstream was recycled, and starts again on its next call")
	}
	if state != previous {
		u.setup.Changed()
	}
}

// refuseIfDownLocked fails a call at once if waiting could not help. Call it with mu held.
func (u *Upstream) refuseIfDownLocked() error {
	l := &u.life
	switch l.state {
	case relay.Disabled, relay.Failed:
		return fault.New(fault.Unavailable, "The server %s is not running because of its configuration. Nothing was sent. Do not retry; tell the user.", u.setup.Name).
			Because(l.lastError)
	case relay.LoginRequired:
		refusal, _ := errors.AsType[*fault.Error](l.loginErr)
		return refusal
	case relay.Parked:
		now := time.Now()
		retry := min(time.Until(l.nextRetry), time.Until(l.earlyProbeAt))
		if !now.Before(l.earlyProbeAt) {
			l.earlyProbeCooldown = min(max(2*l.earlyProbeCooldown, minEarlyProbeCooldown), maxEarlyProbeCooldown)
			l.earlyProbeAt, retry = now.Add(l.earlyProbeCooldown), 5*time.Second
			u.wake.Raise()
		}
		retry = max(retry, time.Second)
		return fault.New(fault.Unavailable, "The server %s is down. Nothing was sent. Retry in %s at the earliest.", u.setup.Name, fault.Seconds(retry)).
			After(retry).Because(l.lastError)
	}
	return nil
}

// waitUntilConnected waits until the upstream is connected, and has the supervisor
// try now if that is urgent or would not otherwise happen.
func (u *Upstream) waitUntilConnected(ctx context.Context, urgent bool) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	l := &u.life
	// An attempt that began before the call came says nothing of the upstream as it is now.
	earlier, timeout := l.attempts, u.server.ConnectTimeout
	// A child's restart is worth several attempts; a URL that fails one is down.
	restarting := l.connects > 0 && u.server.IsChild()
	if l.connects > 0 {
		timeout = restartWait
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for {
		if err := u.refuseIfDownLocked(); err != nil {
			return err
		}
		switch failed := l.lastFailed > earlier; {
		case l.state == relay.Connected && l.primary.usable():
			return nil
		case failed && !restarting:
			return transport.NotSent(errors.New(l.lastError))
		case !failed && (urgent || l.state == relay.Dormant):
			u.wake.Raise()
		}
		changed := l.changed
		u.mu.Unlock()
		var err error
		select {
		case <-changed:
		case <-timer.C:
			err = fmt.Errorf("it did not come up within %v", timeout)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-u.goroutines.Context().Done():
			err = relay.ErrReplaced
		}
		if u.mu.Lock(); err != nil {
			return transport.NotSent(err)
		}
	}
}
