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
	firstNudge, lastNudge = 30 * time.Second, 600 * time.Second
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

	// refusal is what calls are told while a login is required.
	refusal error

	nudgeAt       time.Time
	nudgeCooldown time.Duration
}

// retryBudget decides what follows a failure.
type retryBudget struct {
	backoff   backoff
	spent     int
	connected bool // ever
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
	if b.connected {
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

func (u *Upstream) supervise(ctx context.Context) {
	budget := retryBudget{backoff: newBackoff(u.server.Reconnect.MaxBackoff)}
	// Only this goroutine writes the state, so it may read it without the lock.
	state, due := u.life.state, time.Time{}
	early := state == relay.Dormant && u.rest(ctx, state, due, &budget)
	for ctx.Err() == nil {
		if state == relay.Dormant {
			u.enter(relay.Connecting, nil, time.Time{})
		}
		began := time.Now()
		connected, err := u.run(ctx, state == relay.Parked)
		if ctx.Err() != nil {
			return
		}
		// A server whose sessions expire sooner than a keepalive comes has still answered that keepalive.
		expired := transport.Details(err).Stale && time.Since(began) >= u.server.KeepaliveInterval
		proven := connected && (u.proven.Load() || expired)
		budget.connected = budget.connected || connected
		if proven {
			budget.refill()
			budget.grace = true
		}
		switch {
		case errors.Is(err, errRecycled):
			state, due, err = relay.Dormant, time.Time{}, nil
		case errors.Is(err, errReconnect):
			u.startAfresh(&budget)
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
		u.enterAfter(connected, state, err, due)
		u.lister.settle()
		early = u.rest(ctx, state, due, &budget)
	}
}

func needsLogin(err error) bool {
	refusal, ok := errors.AsType[*fault.Error](err)
	return ok && refusal.Reason == fault.LoginRequired
}

// run connects, and tends the connection until it ends.
func (u *Upstream) run(ctx context.Context, parked bool) (connected bool, _ error) {
	u.proven.Store(false)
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
	s, err := u.connectWithPreflight(attempt, u.offerTo(relay.Client{}, discoveryKey))
	if err == nil {
		if err = u.lister.start(attempt, s); err != nil {
			s.close()
		}
	}
	if err == nil {
		m := u.adopt(s)
		u.enter(relay.Connected, nil, time.Time{})
		err, connected = u.tend(attempt, m), true
		u.dispose(m, err)
	}
	abandon(nil)
	if <-watched; errors.Is(context.Cause(attempt), errReconnect) {
		err = errReconnect
	}
	return connected, err
}

// rest waits until due, or for ever if that is zero. It reports whether a call cut the wait short.
func (u *Upstream) rest(ctx context.Context, state relay.State, due time.Time, budget *retryBudget) (early bool) {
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
		u.startAfresh(budget)
		u.enter(relay.Connecting, nil, time.Time{})
	case <-timeout:
	case <-ctx.Done():
	}
	return false
}

// startAfresh does what an operator's reconnect promises.
func (u *Upstream) startAfresh(budget *retryBudget) {
	budget.refill()
	u.breaker.reset()
	u.retireAll(errReconnect)
	u.dialer.reset()
}

// enterAfter is enter at the end of a run. Calls that wait for a connect learn here that it failed.
func (u *Upstream) enterAfter(connected bool, state relay.State, err error, due time.Time) {
	if !connected && err != nil {
		u.mu.Lock()
		u.life.lastFailed = u.life.attempts
		u.mu.Unlock()
	}
	u.enter(state, err, due)
}

// enter publishes a transition.
func (u *Upstream) enter(state relay.State, err error, due time.Time) {
	u.mu.Lock()
	l := &u.life
	previous, previousError := l.state, l.lastError
	if state != previous {
		l.state, l.since = state, time.Now()
	}
	if l.nextRetry = due; err != nil {
		l.lastError, l.lastErrorAt, l.refusal = u.cause(err), time.Now(), err
	}
	if state == relay.Connected {
		l.connects++
		l.nudgeAt, l.nudgeCooldown = time.Time{}, 0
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

// refuseIfDown fails a call at once if waiting could not help. Call it with mu held.
func (u *Upstream) refuseIfDown() error {
	l := &u.life
	switch l.state {
	case relay.Disabled, relay.Failed:
		return fault.New(fault.Unavailable, "The server %s is not running because of its configuration. Nothing was sent. Do not retry; tell the user.", u.setup.Name).
			Because(l.lastError)
	case relay.LoginRequired:
		refusal, _ := errors.AsType[*fault.Error](l.refusal)
		return refusal
	case relay.Parked:
		now := time.Now()
		retry := min(time.Until(l.nextRetry), time.Until(l.nudgeAt))
		if !now.Before(l.nudgeAt) {
			l.nudgeCooldown = min(max(2*l.nudgeCooldown, firstNudge), lastNudge)
			l.nudgeAt, retry = now.Add(l.nudgeCooldown), 5*time.Second
			u.wake.Raise()
		}
		retry = max(retry, time.Second)
		return fault.New(fault.Unavailable, "The server %s is down. Nothing was sent. Retry in %s at the earliest.", u.setup.Name, fault.Seconds(retry)).
			After(retry).Because(l.lastError)
	}
	return nil
}

// awaitPrimary waits until the upstream is connected, and has the supervisor
// try now if that is urgent or would not otherwise happen.
func (u *Upstream) awaitPrimary(ctx context.Context, urgent bool) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	l := &u.life
	// An attempt that began before the call came says nothing of the upstream as it is now.
	earlier, patience := l.attempts, u.server.ConnectTimeout
	// A child's restart is worth several attempts; a URL that fails one is down.
	restarting := l.connects > 0 && u.server.IsChild()
	if l.connects > 0 {
		patience = restartWait
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for {
		if err := u.refuseIfDown(); err != nil {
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
			err = fmt.Errorf("it did not come up within %v", patience)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-u.tasks.Context().Done():
			err = relay.ErrReplaced
		}
		if u.mu.Lock(); err != nil {
			return transport.NotSent(err)
		}
	}
}
