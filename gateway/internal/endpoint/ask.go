package endpoint

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/input"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file reaches the person behind a call that waits for approval: with a form, a page to open, or progress.

// progressSteps keeps the gateway's progress tiny, since progress must grow and the upstream's own follows it.
const progressSteps = 1e6

// waitLimit ends when a waiting client should be told that its request is still pending.
type waitLimit struct {
	ctx      context.Context
	end      context.CancelFunc
	timer    *time.Timer
	deadline time.Time
}

func newWaitLimit(wait time.Duration) *waitLimit {
	ctx, end := context.WithCancel(context.Background())
	return &waitLimit{ctx: ctx, end: end, deadline: time.Now().Add(wait)}
}

// start makes the limit end at its deadline. Until then it has none.
func (l *waitLimit) start() {
	if left := time.Until(l.deadline); left > 0 {
		l.timer = time.AfterFunc(left, l.end)
	} else {
		l.end()
	}
}

func (l *waitLimit) close() {
	if l.timer != nil {
		l.timer.Stop()
	}
	l.end()
}

// question is an elicitation of the gateway's own. Its zero value is none.
type question struct {
	params []byte
	isPage bool
}

// chooseQuestion returns a form, or a page to open if the call is too long for one.
func (c *call) chooseQuestion() question {
	caller := &c.x.client
	abilities := caller.Capabilities.Abilities
	allowed := caller.Config().Views[caller.ViewName()].ApprovalForm
	if c.target.Server.Config.Approval.By != "caller" || (allowed != nil && !*allowed) {
		return question{}
	}
	callArguments := arguments(c.outgoing.Message).Raw()
	form := approvals.Form(c.approval, callArguments, caller.Modern)
	switch {
	case form != nil && abilities.Has(relay.ElicitForm):
		return question{params: form}
	case form == nil && abilities.Has(relay.ElicitURL):
		return question{params: approvals.Page(c.approval, callArguments, caller.Modern), isPage: true}
	}
	return question{}
}

// askForDecision asks the caller if it can, and otherwise announces the request outside
// the client. It starts the limit, at once or later. done ends whatever it has begun.
func (c *call) askForDecision(limit *waitLimit) (done func(), _ error) {
	nothing := func() {}
	if c.answersForm() || (c.answersPage() && !c.openedPage()) {
		limit.end() // if the answer has decided nothing, the agent must pass on the link
		return nothing, nil
	}
	r := c.approval
	if r.State != api.Pending {
		limit.start()
		return nothing, nil
	}
	q := c.chooseQuestion()
	if q.params == nil || q.isPage {
		c.x.h.Approvals.Announce(r)
	}
	if q.params == nil || c.answersPage() {
		limit.start()
		return nothing, nil
	}
	if !c.x.client.Modern {
		return c.askLegacyClient(q, limit), nil
	}
	state := input.State{Form: r.ID}
	if q.isPage {
		state = input.State{ApprovalPage: r.ID}
	}
	return nil, input.RequireElicitation(input.ApprovalKey, q.params, state, time.Until(r.ExpiresAt)+r.Lifetime())
}

func (c *call) answersForm() bool { return c.state != nil && c.state.Form != "" }

func (c *call) answersPage() bool { return c.state != nil && c.state.ApprovalPage != "" }

func (c *call) openedPage() bool { return c.approvalAnswer().Get("action").Is("accept") }

// approvalAnswer is a modern client's answer to the gateway's question.
func (c *call) approvalAnswer() wire.Value {
	if !c.x.client.Modern {
		return wire.Value{}
	}
	return c.incoming.Params.Get("inputResponses").Get(input.ApprovalKey)
}

// askLegacyClient sends the question as a request and acts on its answer, in the background.
func (c *call) askLegacyClient(q question, limit *waitLimit) (done func()) {
	h, r, peer := c.x.h, c.approval, c.newPeer()
	callArguments := arguments(c.outgoing.Message).Copy()
	// Some clients take a question and never show it. The call may outlast
	// approval.wait only if progress gives the person the link as well.
	sendsProgress := c.takesProgress()
	if !sendsProgress {
		limit.start()
	}
	ctx, cancel := context.WithCancel(c.x.ctx)
	ask := func() error {
		response, err := peer.Elicit(ctx, q.params)
		if err != nil {
			if ctx.Err() == nil {
				h.Approvals.Announce(r)
			}
			if sendsProgress {
				limit.start()
			}
			return nil
		}
		if !q.isPage {
			return h.Approvals.DecideByForm(r, callArguments, response)
		}
		if !wire.Trusted(response).Get("action").Is("accept") {
			return approvals.ErrUndecided
		}
		return nil
	}
	var asking sync.WaitGroup
	asking.Go(func() {
		var failure error
		panicked := task.Try(func() { failure = ask() })
		err := errors.Join(panicked, failure)
		if err == nil {
			return
		}
		if !errors.Is(err, approvals.ErrUndecided) {
			h.Log.Error("internal error", "method", r.Method, "server", r.Server, "cause", err)
		}
		limit.end()
	})
	asking.Go(func() {
		if task.Sleep(ctx, time.Until(limit.deadline)) {
			h.Approvals.Announce(r)
		}
	})
	return func() {
		cancel()
		asking.Wait()
		if q.isPage && limit.ctx.Err() == nil {
			peer.CompleteElicitation(r.ID)
		}
	}
}

func (c *call) progressToken() wire.Value { return c.incoming.Params.Get("_meta").Get("progressToken") }

func (c *call) takesProgress() bool {
	return c.progressToken().IsString() || c.progressToken().IsNumber()
}

// sendWaitProgress gives the client the link, and keeps its timeout from running out.
func (c *call) sendWaitProgress() {
	if !c.takesProgress() {
		return
	}
	c.waitNotices++
	params := mcp.ProgressNotificationParams{
		ProgressToken: json.RawMessage(c.progressToken().Raw()),
		Progress:      c.waitProgress(),
		Message:       "Waiting for approval: " + c.approval.URL,
	}
	c.x.out.Notify(wire.Request(nil, string(mcp.MethodNotificationProgress), wire.Encode(params)))
}

// waitProgress is the last progress that the gateway itself has sent, or 0.
func (c *call) waitProgress() float64 { return float64(c.waitNotices) / progressSteps }
