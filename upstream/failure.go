package upstream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file turns a failed call into an outcome for the breaker and an error for the client.

const (
	// trialTimeout is how long a half-open breaker's trial call may run before a keepalive decides instead.
	trialTimeout = 2 * time.Second
	// outcomePingTimeout bounds a keepalive that decides a call's outcome.
	outcomePingTimeout = 5 * time.Second
)

// recordFailure reports a failed call to the breaker. Only a failure of the upstream
// itself counts: one caller's bad arguments or cancellations must not shut everyone out.
func (c *call) recordFailure(err error, done func(error)) {
	failure := transport.Details(err)
	_, refused := errors.AsType[*fault.Error](err)
	switch {
	case errors.Is(err, errTimeout) && !failure.NotRun:
		c.recordByKeepalive(done, true)
	case refused, errors.Is(err, errTimeout), errors.Is(err, errQueueFull), errors.Is(err, errQueueTimeout),
		errors.Is(err, relay.ErrReplaced), failure.Status/100 == 4, failure.Reason == fault.TooLarge:
		done(errUncounted)
	default:
		done(errFailed)
	}
}

// recordByKeepalive tells a slow call from a dead upstream, in the background.
func (c *call) recordByKeepalive(done func(error), timedOut bool) {
	s := c.sentOn.Load()
	if s == nil {
		done(errUncounted)
		return
	}
	started := c.u.goroutines.Go(func(ctx context.Context) {
		if err := s.keepalive(ctx, min(c.u.server.Timeout, outcomePingTimeout)); err == nil {
			done(c.outcomeIfAlive())
			return
		}
		if !timedOut && !s.traits.Concurrent {
			done(errUncounted) // the upstream may only be busy with the call
			return
		}
		done(errFailed)
		s.pingForced.Raise()
		c.u.pool.requestPing(s)
	})
	if !started {
		done(errUncounted)
	}
}

// outcomeIfAlive lets a live upstream close a half-open breaker, but not wipe out a run of failures.
func (c *call) outcomeIfAlive() error {
	if c.isTrial {
		return nil
	}
	return errUncounted
}

// limitTrial keeps a long trial call from blocking all other calls: after
// trialTimeout, a keepalive decides. Whichever outcome comes first goes to done.
func (c *call) limitTrial(done func(error)) func(error) {
	c.isTrial = true
	var once sync.Once
	doneOnce := func(outcome error) { once.Do(func() { done(outcome) }) }
	timer := time.AfterFunc(trialTimeout, func() { c.recordByKeepalive(doneOnce, false) })
	return func(outcome error) {
		timer.Stop()
		doneOnce(outcome)
	}
}

// clientError tells the client what happened and whether to retry. The cause, which
// names hosts and paths, is kept for the operator.
func (u *Upstream) clientError(err error, readOnly bool) error {
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return refusal
	}
	if errors.Is(err, relay.ErrReplaced) {
		return relay.ErrReplaced
	}
	failure := transport.Details(err)
	name := u.setup.Name
	advice := "It may have taken effect: check before you call it again."
	if failure.NotRun {
		advice = "The request did not run, and is safe to retry later."
	} else if readOnly {
		advice = "It is safe to retry later."
	}
	var e *fault.Error
	switch {
	case errors.Is(err, errQueueFull), errors.Is(err, errQueueTimeout):
		return fault.New(fault.Overloaded,
			"The server %s has too many calls under way. Nothing was sent. Retry in a few seconds.", name).
			After(time.Second).Because(err.Error())
	case errors.Is(err, context.Canceled):
		return fault.New(fault.Unavailable, "The request to the server %s was cancelled.", name)
	case errors.Is(err, errTimeout):
		e = fault.New(fault.Timeout, "The server %s did not answer within %v. %s", name, u.server.Timeout, advice)
	case failure.Reason == fault.RateLimited:
		wait := max(failure.RetryAfter, time.Second)
		e = fault.New(fault.RateLimited,
			"The server %s is limiting the rate of calls. The request did not run. Retry in %s.",
			name, fault.Seconds(wait)).After(wait)
	case failure.Reason == fault.Denied:
		e = fault.New(fault.Denied,
			"The server %s does not allow this request. It did not run. Do not retry; tell the user.", name)
	case failure.Status == http.StatusUnauthorized:
		e = fault.New(fault.Unavailable,
			"The server %s refused the gateway's credentials. The request did not run. Do not retry; tell the user.",
			name)
	case failure.Status == http.StatusRequestEntityTooLarge:
		e = fault.New(fault.TooLarge,
			"The request is too large for the server %s, and did not run. Send less.", name)
	case errors.Is(err, wire.ErrNoRoom) && readOnly:
		e = fault.New(fault.Overloaded,
			"The gateway has no room for the reply of the server %s. Retry in a few seconds.",
			name).After(time.Second)
	case errors.Is(err, wire.ErrNoRoom):
		e = fault.New(fault.OutcomeUnknown,
			"The gateway had no room for the reply of the server %s. %s", name, advice)
	case failure.Reason == fault.TooLarge:
		e = fault.New(fault.TooLarge,
			"The reply of the server %s is too large to relay; ask for less. %s", name, advice)
	case failure.Reason == fault.BadResponse:
		e = fault.New(fault.BadResponse, "The server %s sent a reply that cannot be read. %s", name, advice)
	case failure.NotRun || readOnly:
		e = fault.New(fault.Unavailable, "The server %s is unavailable. %s", name, advice)
	default:
		e = fault.New(fault.OutcomeUnknown,
			"The server %s failed after it was sent the request, so the outcome is unknown. %s", name, advice)
	}
	e.Cause = u.errorText(err)
	u.supervisor.recordCallFailure(e.Cause)
	return e
}
