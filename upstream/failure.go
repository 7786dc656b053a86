package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// This file turns a failed call into an error for the client.

// isShortage reports whether the gateway itself lacked memory, descriptors or the like.
func isShortage(err error) bool {
	return errors.Is(err, wire.ErrNoRoom) || transport.Details(err).Shortage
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
	case isQueueFailure(err):
		return fault.New(fault.Overloaded,
			"The server %s has too many calls under way. Nothing was sent. Retry in a few seconds.", name).
			After(time.Second).Because(err.Error())
	case errors.Is(err, context.Canceled):
		return fault.New(fault.Unavailable, "The request to the server %s was cancelled.", name)
	case errors.Is(err, errTimeout):
		e = fault.New(fault.Timeout, "The server %s did not answer within %v. %s", name, u.server.Timeout, advice)
	case failure.Shortage && (failure.NotRun || readOnly):
		e = fault.New(fault.Overloaded, "The gateway is too busy to reach the server %s. %s", name, advice).
			After(time.Second)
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
