package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file asks callers to approve their own calls, in a form that their client shows.

const (
	approvalKey = "mcp-gateway-approval"
	// maxFormMessage is the longest message that clients can be relied on to show whole.
	maxFormMessage = 2000
	// The field has no default, so that a client which accepts forms by itself approves nothing.
	approvalSchema = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve","description":"Run this exact call, once"}},"required":["approve"]}`
)

// formFor returns nil if the call cannot be approved in the client.
func (x *exchange) formFor(r *approvals.Request) *question {
	if x.target.server.cfg.Approval.By != "caller" || !x.capabilities.Abilities.Has(relay.ElicitForm) || r.Size > maxFormMessage {
		return nil
	}
	// No line of the JSON can close the fence, which keeps a client that renders Markdown from hiding any.
	message := fmt.Sprintf("MCP Gateway: approve this call?\n\n```\nServer: %s\n%s: %s\nArguments: %s\n```",
		visible.Line(r.Server), nounOf(r.Method), visible.Line(r.Tool), visible.JSON(x.shownArguments()))
	if len(message) > maxFormMessage {
		return nil
	}
	params := wire.Trusted([]byte("{}"))
	params.Set("message", wire.String(message))
	if params.Set("requestedSchema", []byte(approvalSchema)); x.modern {
		params.Set("mode", wire.String("form"))
	}
	return &question{method: string(mcp.MethodElicitationCreate), params: params.Raw()}
}

func nounOf(method string) string {
	switch mcp.MCPMethod(method) {
	case mcp.MethodPromptsGet:
		return "Prompt"
	case mcp.MethodResourcesRead:
		return "Resource"
	}
	return "Tool"
}

// showForm hands the form to a new client, whose retry brings the answer.
func (x *exchange) showForm(r *approvals.Request, form question) answer {
	body := wire.Trusted([]byte("{}"))
	body.Object("inputRequests").Set(approvalKey, form.asInputRequest())
	a := *x.inputRequired(body, requestState{Form: r.ID}, time.Until(r.ExpiresAt)+r.ExpiresAt.Sub(r.CreatedAt))
	a.outcome = string(fault.ApprovalPending)
	return a
}

// takeFormAnswer acts on a new client's retry, and returns the request as it then stands.
func (x *exchange) takeFormAnswer(id string) (*approvals.Request, error) {
	r, err := x.g.approvals.Get(id)
	switch {
	case errors.Is(err, approvals.ErrGone) || (err == nil && !r.IsFor(x.binding(x.target))):
		return nil, badState(errors.New("its approval was used or has expired, or the tool has changed"))
	case err != nil:
		return nil, storeDown(err)
	case x.formAnswer == nil:
		x.formAnswer = []byte("{}")
	}
	if err := x.g.decideByForm(r, x.formAnswer); err != nil && !errors.Is(err, errUndecided) {
		return nil, storeDown(err)
	}
	if now, err := x.g.approvals.Get(id); err == nil {
		r = now
	}
	return r, nil
}

// askForm puts the form to an old client, in the background. undecided is called if its answer is neither yes nor no.
func (x *exchange) askForm(r *approvals.Request, form question, undecided func()) (withdraw func()) {
	ctx, cancel := context.WithCancel(x.ctx)
	var asking sync.WaitGroup
	g, p := x.g, x.newPeer()
	asking.Go(func() {
		if body, err := p.askOldClient(ctx, form); err != nil && ctx.Err() == nil {
			g.announceApproval(r)
		} else if err == nil && g.decideByForm(r, body) != nil {
			undecided()
		}
	})
	return func() {
		cancel()
		asking.Wait()
	}
}

var errUndecided = errors.New("the form was answered with neither yes nor no")

// decideByForm counts only accept with approve: true as a yes. An answer that
// lacks the field is no person's, and leaves the request to be decided outside the client.
func (g *Gateway) decideByForm(r *approvals.Request, response []byte) error {
	v := wire.Trusted(response)
	action, approve := v.Get("action"), v.Get("content").Get("approve")
	_, clashes := v.Clash(nil)
	if clashes || (!action.Is("decline") && !action.Is("cancel") && (!action.Is("accept") || !approve.IsBool())) {
		return errUndecided
	}
	// A no also takes back what someone else has approved meanwhile.
	yes := action.Is("accept") && approve.IsTrue()
	_, err := g.decide(r.ID, yes, true, r.Subject, "form")
	if errors.Is(err, approvals.ErrSettled) || errors.Is(err, approvals.ErrGone) {
		return nil
	}
	return err
}
