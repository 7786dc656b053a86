// Package fault is the closed set of reasons for which the gateway itself stops
// a request or cannot complete it. Clients, metrics and logs share these words.
package fault

import (
	"fmt"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// MetaKey is where a tool result's _meta holds an Error's Data.
const MetaKey = "mcp-gateway/error"

// Reason says why a request failed.
type Reason string

// The reasons.
const (
	Unavailable     Reason = "unavailable"
	BreakerOpen     Reason = "breaker_open"
	Timeout         Reason = "timeout"
	Overloaded      Reason = "overloaded"
	OutcomeUnknown  Reason = "outcome_unknown"
	BadResponse     Reason = "bad_response"
	TooLarge        Reason = "too_large"
	RateLimited     Reason = "rate_limited"
	Denied          Reason = "denied"
	LoginRequired   Reason = "login_required"
	ApprovalPending Reason = "approval_pending"
	ApprovalDenied  Reason = "approval_denied"
	Quarantined     Reason = "quarantined"
)

// Error keeps what the client is told apart from what is logged.
type Error struct {
	Reason Reason
	// Message tells a model what happened and whether to retry.
	Message    string
	RetryAfter time.Duration
	// URL is where the user can put it right.
	URL        string
	ApprovalID string
	// NotSent is set if the upstream never had the request, or turned it away for its credentials.
	NotSent bool
	// MissingClaim is set for a denial that comes only of what the caller's token left out.
	MissingClaim bool `json:",omitempty"`
	// Cause is for the operator, and is never sent to a client.
	Cause string
}

// New returns an Error with a formatted Message.
func New(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// After sets RetryAfter and returns e.
func (e *Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return e
}

// Because sets Cause and returns e.
func (e *Error) Because(cause string) *Error {
	e.Cause = cause
	return e
}

func (e *Error) Error() string { return e.Message }

// Data returns the machine-readable part of the failure, as JSON. server may be "".
func (e *Error) Data(server string) []byte {
	return wire.Encode(struct {
		Reason       Reason `json:"reason"`
		Server       string `json:"server,omitempty"`
		RetryAfterMs int64  `json:"retryAfterMs,omitempty"`
		URL          string `json:"url,omitempty"`
		ApprovalID   string `json:"approvalId,omitempty"`
	}{e.Reason, server, e.RetryAfter.Milliseconds(), e.URL, e.ApprovalID})
}

// StoreDown is the failure of a request that needed the store before it could be sent.
func StoreDown(cause error) *Error {
	return New(Unavailable, "The gateway cannot reach its store. Nothing was sent. Retry in a few seconds.").
		After(time.Second).Because(cause.Error())
}

// Seconds words a wait for a message, rounded up to whole seconds.
func Seconds(wait time.Duration) string {
	return fmt.Sprintf("%d s", max(1, (wait+time.Second-1)/time.Second))
}
