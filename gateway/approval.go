package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file takes a gated call from its request for approval to the decision.

// decisionPoll is how soon a decision on another replica is noticed.
const decisionPoll = 250 * time.Millisecond

// callOnceApproved asks for approval, or joins the request that the same call has made, and acts on what comes of it.
func (x *exchange) callOnceApproved() answer {
	x.dropUnseen()
	r, err := x.requestApproval()
	if err != nil {
		return x.fail(err)
	}
	x.approvalID = r.ID
	patience, giveUp := context.WithTimeout(context.Background(), x.target.server.cfg.Approval.Wait)
	defer giveUp()
	closeForm := func() {}
	switch form := x.formFor(r); {
	case r.State != api.Pending:
	case form == nil:
		x.g.announceApproval(r)
	case x.formAnswer != nil:
		giveUp() // it was answered, with neither yes nor no
	case x.modern:
		return x.showForm(r, *form)
	default:
		closeForm = x.askForm(r, *form, giveUp)
	}
	defer closeForm()

	for changed := x.g.approvals.Changed(); ; changed = x.g.approvals.Changed() {
		now, err := x.g.approvals.Get(r.ID)
		switch {
		case x.hasLeft():
			return x.fail(errCancelled)
		case errors.Is(err, approvals.ErrGone):
			return x.shareEnding(r)
		case err != nil && r.State == api.Running:
			return x.fail(ranElsewhere())
		case err != nil:
			return x.fail(storeDown(err))
		}
		switch r = now; r.State {
		case api.Denied:
			return x.fail(refusedApproval(r))
		case api.Pending:
			if patience.Err() != nil || x.g.work.draining() {
				x.g.announceApproval(r)
				return x.fail(pendingApproval(r))
			}
		case api.Approved:
			closeForm()
			if a, ran := x.runApproved(r); ran {
				return a
			}
			continue
		}
		x.awaitChange(patience, changed, r.State == api.Pending)
	}
}

// dropUnseen removes the params that no person is shown, but for _meta and those named.
func (x *exchange) dropUnseen(kept ...string) {
	named, _ := subject(x.message)
	kept = append(kept, named.Key(), "arguments", "_meta")
	x.message.Params.DeleteFunc(func(member wire.Value) bool { return !slices.Contains(kept, member.Key()) })
}

// hasLeft reports whether nobody is there for the result. An old client's disconnect
// cancels no call that was sent, but it must not spend an approval.
func (x *exchange) hasLeft() bool { return x.ctx.Err() != nil || x.r.Context().Err() != nil }

func (x *exchange) awaitChange(patience context.Context, changed <-chan struct{}, pending bool) {
	var over <-chan struct{}
	if pending {
		over = patience.Done()
	}
	select {
	case <-changed:
	case <-over:
	case <-time.After(decisionPoll):
	case <-x.ctx.Done():
	}
}

func (x *exchange) requestApproval() (*approvals.Request, error) {
	t, limits := x.target, x.cfg.Limits
	if x.resumed != nil && x.resumed.Form != "" {
		return x.takeFormAnswer(x.resumed.Form)
	}
	arguments := x.shownArguments()
	if len(arguments) > int(limits.ApprovalBytes) {
		return nil, fault.New(fault.TooLarge, "This call needs approval, and its arguments are longer than the %d bytes that a person can be shown. Nothing was sent. Send less.", limits.ApprovalBytes).
			Because("limits.approval_bytes")
	}
	now := time.Now()
	r, made, err := x.g.approvals.Join(approvals.Request{Caller: x.caller.ID(), Person: &x.caller.Person, Approval: api.Approval{
		Subject: x.caller.Name, Source: x.caller.Source, Method: x.message.Method, Server: t.server.name, Tool: t.own, Reason: x.gate,
		Arguments: arguments, Size: len(arguments), Digest: digestOf(x.message.Params.Get("arguments")), CreatedAt: now, ExpiresAt: now.Add(t.server.cfg.Approval.TTL),
	}}, x.binding(t), limits.PendingApprovals, x.charge, func(id string) string { return baseURL(x.cfg, x.r.Host) + "/console/approvals/" + id })
	switch _, limited := errors.AsType[*fault.Error](err); {
	case limited:
		return nil, err
	case errors.Is(err, approvals.ErrFull):
		return nil, fault.New(fault.Overloaded, "This call needs approval, and the user already has %d calls waiting for that, or lately denied. Nothing was sent. Retry once some are decided or have expired.", limits.PendingApprovals).
			After(time.Minute).Because("limits.pending_approvals")
	case err != nil:
		return nil, storeDown(err)
	case made:
		x.g.metrics.Approval(r.Server, "requested")
		x.g.trail.Add(approvalLine(audit.Request, r))
	}
	return r, nil
}

func (x *exchange) shownArguments() []byte {
	if arguments := x.message.Params.Get("arguments"); arguments.IsObject() {
		return arguments.Raw()
	}
	return []byte("{}")
}

func pendingApproval(r *approvals.Request) error {
	failure := fault.New(fault.ApprovalPending, "This call needs a person's approval, and has not run. Give the user this link: %s "+
		"Once it is approved, repeat the call with exactly the same arguments. The request expires in %s.", r.URL, fault.Seconds(time.Until(r.ExpiresAt)))
	failure.ApprovalID, failure.URL = r.ID, r.URL
	return failure
}

func refusedApproval(r *approvals.Request) *fault.Error {
	failure := fault.New(fault.ApprovalDenied, "This call was not approved. Nothing was sent. Do not retry it, or seek another way to do the same, unless the user asks.")
	failure.ApprovalID = r.ID
	return failure
}

func ranElsewhere() *fault.Error {
	return fault.New(fault.OutcomeUnknown, "This call was approved, and sent for an identical request whose result cannot be shown here. Check before you call it again.")
}

// shareEnding answers for a request that is gone: another caller has spent it, or it has expired.
func (x *exchange) shareEnding(r *approvals.Request) answer {
	ending, err := x.g.approvals.Ending(r.ID)
	switch x.sharedApprover = ending.Approver; {
	case ending.Reply != nil:
		return x.deliver(relay.Reply{Message: wire.NewMessage(ending.Reply), Modern: ending.Modern})
	case errors.Is(err, approvals.ErrGone) && r.State != api.Running && time.Until(r.ExpiresAt) < time.Second:
		failure := fault.New(fault.ApprovalDenied, "The request for approval expired before this call could run. Nothing was sent. Calling it again makes a new request.")
		failure.ApprovalID = r.ID
		return x.fail(failure)
	}
	return x.fail(cmp.Or(ending.Failure, ranElsewhere()))
}

// announceApproval tells the webhook of a request that waits for a decision from outside the client, once.
func (g *Gateway) announceApproval(r *approvals.Request) {
	hook := g.current.Load().cfg.ApprovalWebhook
	if r.Announced || g.approvals.Announce(r.ID) != nil {
		return
	}
	g.log.Info("a call waits for approval", "id", r.ID, "caller", r.Subject, "server", r.Server, "tool", r.Tool, "url", r.URL)
	if hook.URL == "" {
		return
	}
	notice := g.withArguments(r, maxListedArguments)
	g.tasks.Go(func(ctx context.Context) {
		if err := approvals.Notify(ctx, hook, notice); err != nil {
			g.metrics.Approval(notice.Server, "webhook_failed")
			g.log.Warn("approval_webhook was not told of a request", "id", notice.ID, "cause", err)
		}
	})
}
