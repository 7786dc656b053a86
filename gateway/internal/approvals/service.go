package approvals

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/drain"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/metrics"
)

// decisionPoll is how soon a decision on another replica is noticed.
const decisionPoll = 250 * time.Millisecond

// Service makes requests for approval, waits for them, and records decisions.
type Service struct {
	Store *Store
	// Webhook returns the present approval_webhook.
	Webhook func() config.Webhook
	// Drain ends the wait for a decision, once it has started.
	Drain      *drain.Tracker
	Background *task.Group
	Trail      *audit.Trail
	Metrics    *metrics.Metrics
	Log        *slog.Logger
}

// Terms are what a new request needs besides its call.
type Terms struct {
	// Reason is why the call is gated.
	Reason string
	Limits config.Limits
	// BaseURL starts the request's link.
	BaseURL string
	// Admit is asked before a new request is made, and not for a repeat. Its error must be a *fault.Error.
	Admit func() error
}

// Request asks for approval of a call, or joins the request that an identical call has made.
func (s *Service) Request(call Call, terms Terms) (*Request, error) {
	if len(call.Arguments) > int(terms.Limits.ApprovalBytes) {
		return nil, tooLarge(terms.Limits)
	}
	now := time.Now()
	r, made, err := s.Store.join(Request{
		Caller: call.Caller.ID(),
		Person: &call.Caller.Person,
		Approval: api.Approval{
			Subject:   call.Caller.Name,
			Source:    call.Caller.Source,
			Method:    call.Method,
			Server:    call.Target.Server.Name,
			Tool:      call.Target.UpstreamName,
			Reason:    terms.Reason,
			Arguments: call.Arguments,
			Size:      len(call.Arguments),
			Digest:    call.Digest,
			CreatedAt: now,
			ExpiresAt: now.Add(call.Target.Server.Config.Approval.TTL),
		},
	}, call.Binding(), terms)
	switch _, refused := errors.AsType[*fault.Error](err); {
	case refused:
		return nil, err
	case errors.Is(err, errFull):
		return nil, tooMany(terms.Limits)
	case err != nil:
		return nil, fault.StoreDown(err)
	case made:
		s.Metrics.Approval(r.Server, "requested")
		s.Trail.Add(r.AuditLine(audit.Request))
	}
	return r, nil
}

// Waiter is the client request that waits for a decision.
type Waiter struct {
	// Connection ends when the client disconnects. A legacy client's disconnect
	// cancels no call that was sent, but it must not spend an approval.
	Connection context.Context
	// Patience ends when the client should be told that the request is still pending.
	Patience context.Context
}

// Wait returns a Ticket once the request is approved, or the Result of an identical
// call that has spent the approval. Any other end to the wait is an error.
func (s *Service) Wait(ctx context.Context, r *Request, w Waiter) (*Ticket, *Result, error) {
	for {
		changed := s.Store.nextChange()
		now, err := s.Store.Get(r.ID)
		switch {
		case ctx.Err() != nil || w.Connection.Err() != nil:
			return nil, nil, client.ErrCancelled
		case errors.Is(err, ErrGone):
			return nil, s.resultOf(r), nil
		case err != nil && r.State == api.Running:
			return nil, nil, ranElsewhere()
		case err != nil:
			return nil, nil, fault.StoreDown(err)
		}
		r = now

		var outOfPatience <-chan struct{}
		switch r.State {
		case api.Approved:
			return s.newTicket(r, w.Connection), nil, nil
		case api.Denied:
			return nil, nil, denied(r)
		case api.Pending:
			if w.Patience.Err() != nil || s.Drain.Draining() {
				s.Announce(r)
				return nil, nil, pending(r)
			}
			outOfPatience = w.Patience.Done()
		}
		select {
		case <-changed:
		case <-outOfPatience:
		case <-time.After(decisionPoll):
		case <-ctx.Done():
		}
	}
}

// resultOf returns a Result that has a Reply or a Failure, for a request that was spent or has expired.
func (s *Service) resultOf(r *Request) *Result {
	result, err := s.Store.result(r.ID)
	switch {
	case result.Reply != nil || result.Failure != nil:
	case errors.Is(err, ErrGone) && r.State != api.Running && time.Until(r.ExpiresAt) < time.Second:
		result.Failure = expired(r)
	default:
		result.Failure = ranElsewhere()
	}
	return &result
}

// Announce tells the log and the webhook, once, of a request that waits for a decision from outside the client.
func (s *Service) Announce(r *Request) {
	if r.Announced || s.Store.markAnnounced(r.ID) != nil {
		return
	}
	s.Log.Info("a call waits for approval", "id", r.ID, "caller", r.Subject, "server", r.Server, "tool", r.Tool, "url", r.URL)
	hook := s.Webhook()
	if hook.URL == "" {
		return
	}
	approval := s.Store.Describe(r, MaxListedArguments)
	s.Background.Go(func(ctx context.Context) {
		if err := notify(ctx, hook, approval); err != nil {
			s.Metrics.Approval(approval.Server, "webhook_failed")
			s.Log.Warn("approval_webhook was not told of a request", "id", approval.ID, "cause", err)
		}
	})
}

// Decision is a yes or a no from someone who may give it.
type Decision struct {
	Approve  bool
	Approver string
	// ByCaller is set if the approver is the caller.
	ByCaller bool
	// Via is api, console or form.
	Via string
}

// Decide records a decision, and returns the request as it then stands.
func (s *Service) Decide(id string, d Decision) (*Request, error) {
	change := s.Store.deny
	if d.Approve {
		change = s.Store.approve
	}
	r, err := change(id, d.Approver)
	if r == nil || errors.Is(err, ErrDecided) {
		return r, err
	}
	line := r.AuditLine(audit.Decision)
	line.Outcome = r.State
	line.Detail = "by " + d.Via
	if err != nil {
		line.Detail += "; the store did not confirm it"
		s.Trail.Add(line)
		return r, fmt.Errorf("the decision may or may not have taken effect; look at the request again: %w", err)
	}
	if err := s.Trail.Commit(line); err != nil {
		s.Trail.Add(line) // no call is sent until the trail works again
	}
	s.Metrics.Approval(r.Server, r.State)
	if !d.Approve && d.ByCaller {
		// Callers are not bound by their own no: they may ask again at once.
		return r, s.Store.finish(r.ID, Result{Failure: denied(r)})
	}
	return r, nil
}
