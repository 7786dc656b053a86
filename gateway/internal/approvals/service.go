package approvals

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/drain"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/grants"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/metrics"
)

// progressInterval is well within the timeouts that clients reset on progress.
const progressInterval = 5 * time.Second

// Service makes requests for approval, waits for them, and records decisions.
type Service struct {
	Store  *Store
	Grants *grants.Store
	// Snapshot returns the present shared snapshot.
	Snapshot func() *snapshot.Snapshot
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
	Limits config.Limits
	// BaseURL starts the request's link.
	BaseURL string
	// CountCall is asked before a new request is made, and not for a repeat. Its error must be a *fault.Error.
	CountCall func() error
}

// Request asks for approval of a call, or joins the request that an identical call has made.
func (s *Service) Request(call Call, terms Terms) (*Request, error) {
	if len(call.Arguments) > int(terms.Limits.ApprovalBytes) {
		return nil, tooLarge(terms.Limits)
	}
	asked := newRequest(call)
	asked.Arguments = call.Arguments
	r, made, err := s.Store.join(*asked, call.Binding(), terms)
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
	// A standing approval may have been made since the call looked for one.
	return s.settleIfCovered(r, call.Arguments), nil
}

// Waiter is the client request that waits for a decision.
type Waiter struct {
	// Connection ends when the client disconnects. A legacy client's disconnect
	// cancels no call that was sent, but it must not spend an approval.
	Connection context.Context
	// Limit ends when the client should be told that the request is still pending.
	Limit context.Context
	// Progress is called at once, and then every few seconds, while the request is pending.
	Progress func()
	// Check, unless nil, is called once a second while the request is pending. Its error ends the wait.
	Check func() error
}

// Wait returns a Ticket once the request is approved, or the Result of an identical
// call that has spent the approval. Any other end to the wait is an error.
func (s *Service) Wait(ctx context.Context, r *Request, w Waiter) (*Ticket, *Result, error) {
	watches := &s.Store.watches
	watch, first := watches.add(r.ID)
	defer watches.remove(watch)
	if first {
		s.Background.Go(s.poll)
	}
	closed := s.Background.Context()
	var progress, check <-chan time.Time
	for {
		now, stored, err := s.Store.read(r.ID)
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
		watches.noteRead(watch, stored)

		var limitReached <-chan struct{}
		switch r.State {
		case api.Approved:
			return s.newTicket(w.Connection, r), nil, nil
		case api.Denied:
			return nil, nil, denied(r)
		case api.Running:
			if closed.Err() != nil {
				return nil, nil, ranElsewhere()
			}
			progress = nil
			check = nil
		default:
			if w.Limit.Err() != nil || s.Drain.Draining() || closed.Err() != nil {
				s.Announce(r)
				return nil, nil, pending(r)
			}
			limitReached = w.Limit.Done()
			if progress == nil {
				w.Progress()
				progress = time.Tick(progressInterval)
			}
			if check == nil && w.Check != nil {
				check = time.Tick(time.Second)
			}
		}
		for woken := false; !woken; {
			select {
			case <-progress:
				w.Progress()
				continue
			case <-check:
				if err := w.Check(); err != nil {
					return nil, nil, err
				}
				continue
			case <-watch.changed:
			case <-limitReached:
			case <-ctx.Done():
			case <-w.Connection.Done():
			case <-closed.Done():
			}
			woken = true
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
