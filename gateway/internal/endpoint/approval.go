package endpoint

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/input"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/routing"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file is the call path's side of an approval. Package approvals has the rest.

// needsApproval is also true for the answer to a form, so that a no in it holds even if the gate has since been lifted.
func (c *call) needsApproval() bool { return c.gate != "" || c.answersForm() }

func (c *call) answersForm() bool { return c.state != nil && c.state.Form != "" }

func gatedCall(c *client.Client, t *routing.Target, outgoing *request) approvals.Call {
	return approvals.Call{
		Caller:    c.Caller,
		Method:    outgoing.Method,
		Target:    t,
		Arguments: arguments(outgoing.Message).Raw(),
		Digest:    outgoing.argumentsDigest(),
	}
}

// awaitApproval returns once the call has a ticket, or needs none.
func (c *call) awaitApproval() error {
	switch {
	case c.ticket != nil: // a later round, which brought its approval along
		c.dropUnapproved("inputResponses", "requestState")
		return nil
	case c.held != nil || !c.needsApproval():
		return nil
	}
	c.dropUnapproved()
	patience, giveUp := context.WithTimeout(context.Background(), c.target.Server.Config.Approval.Wait)
	defer giveUp()
	if c.approval == nil {
		if err := c.requestApproval(); err != nil {
			return err
		}
		closeForm, err := c.askForDecision(giveUp)
		if err != nil {
			return err
		}
		defer closeForm()
	}

	waiter := approvals.Waiter{Connection: c.x.r.Context(), Patience: patience}
	ticket, shared, err := c.x.h.Approvals.Wait(c.x.ctx, c.approval, waiter)
	if shared != nil {
		return c.shareResult(shared)
	}
	if ticket != nil {
		c.ticket = ticket
		c.approval = ticket.Request()
	}
	return err
}

// dropUnapproved removes the params that no person is shown, except for _meta and those named.
func (c *call) dropUnapproved(kept ...string) {
	name, _ := routing.NameIn(c.outgoing.Message)
	kept = append(kept, name.Key(), "arguments", "_meta")
	c.outgoing.Params.DeleteFunc(func(member wire.Value) bool { return !slices.Contains(kept, member.Key()) })
}

// requestApproval makes or joins the call's request. For the answer to a form, it records that answer instead.
func (c *call) requestApproval() error {
	x := c.x
	gated := gatedCall(&x.client, &c.target, &c.outgoing)
	var err error
	if c.answersForm() {
		c.approval, err = c.takeFormAnswer(gated.Binding())
	} else {
		c.approval, err = x.h.Approvals.Request(gated, approvals.Terms{
			Reason:  c.gate,
			Limits:  x.snapshot.Config.Limits,
			BaseURL: x.snapshot.BaseURL(x.client.Host),
			Admit:   c.countAgainstRateLimits,
		})
	}
	if err == nil {
		x.record.approvalID = c.approval.ID
	}
	return err
}

// takeFormAnswer acts on a modern client's retry, and returns the request as it then stands.
func (c *call) takeFormAnswer(binding approvals.Binding) (*approvals.Request, error) {
	service := c.x.h.Approvals
	r, err := service.Store.Get(c.state.Form)
	switch {
	case errors.Is(err, approvals.ErrGone), err == nil && !r.IsFor(binding):
		return nil, input.BadState(errors.New("its approval was used or has expired, or the tool has changed"))
	case err != nil:
		return nil, fault.StoreDown(err)
	}
	var response []byte
	if c.x.client.Modern {
		response = c.incoming.Params.Get("inputResponses").Get(input.ApprovalKey).Raw()
	}
	if err := service.DecideByForm(r, response); err != nil && !errors.Is(err, approvals.ErrUndecided) {
		return nil, fault.StoreDown(err)
	}
	if now, err := service.Store.Get(r.ID); err == nil {
		return now, nil
	}
	return r, nil
}

// askForDecision shows the caller a form if it can, and otherwise announces the
// request outside the client. giveUp is called if the form has failed to decide.
func (c *call) askForDecision(giveUp func()) (closeForm func(), _ error) {
	r, caller := c.approval, &c.x.client
	var form []byte
	if c.target.Server.Config.Approval.By == "caller" && caller.Capabilities.Abilities.Has(relay.ElicitForm) {
		form = approvals.Form(r, arguments(c.outgoing.Message).Raw(), caller.Modern)
	}
	switch {
	case r.State != api.Pending:
	case form == nil:
		c.x.h.Approvals.Announce(r)
	case c.answersForm():
		giveUp() // the form came back with neither yes nor no
	case caller.Modern:
		timeout := time.Until(r.ExpiresAt) + r.Lifetime()
		return nil, input.RequireElicitation(input.ApprovalKey, form, input.State{Form: r.ID}, timeout)
	default:
		return c.showLegacyForm(form, giveUp), nil
	}
	return func() {}, nil
}

// showLegacyForm sends the form as a request and records its answer, in the background.
func (c *call) showLegacyForm(form []byte, giveUp func()) (closeForm func()) {
	h, r, peer := c.x.h, c.approval, c.newPeer()
	ctx, cancel := context.WithCancel(c.x.ctx)
	ask := func() {
		response, err := peer.Elicit(ctx, form)
		switch {
		case err != nil && ctx.Err() == nil:
			h.Approvals.Announce(r)
		case err == nil && h.Approvals.DecideByForm(r, response) != nil:
			giveUp()
		}
	}
	var asking sync.WaitGroup
	asking.Go(func() {
		if err := task.Try(ask); err != nil {
			h.Log.Error("internal error", "method", r.Method, "server", r.Server, "cause", err)
			giveUp()
		}
	})
	return func() {
		cancel()
		asking.Wait()
	}
}

// shareResult stops the call with the result of the identical call that spent the approval.
func (c *call) shareResult(shared *approvals.Result) error {
	c.x.record.approver = shared.Approver
	c.x.record.sharedResult = shared.Approver != ""
	if shared.Reply == nil {
		return shared.Failure
	}
	a, err := c.toClient(relay.Reply{Message: wire.NewMessage(shared.Reply), Modern: shared.Modern})
	if err != nil {
		return err
	}
	return stop(a)
}

// settleApproval ends the ticket of a call that has ended with err, which may be nil.
// It reports whether the call was not sent because an identical call spent the approval first.
func (c *call) settleApproval(err error) (lostRace bool) {
	ticket := c.ticket
	failure, _ := errors.AsType[*fault.Error](err)
	switch {
	case ticket == nil:
	case ticket.IsSpent() && c.sends == 1 && failure != nil && failure.NotSent:
		ticket.Refund()
	case ticket.IsSpent():
		ticket.Finish(err)
	case !ticket.IsLaterRound():
		c.ticket = nil
		c.sends = 0
		return ticket.LostRace(err)
	}
	return false
}
