package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
)

// This file spends an approval, and passes the result to the others who waited on it.

// maxSharedReply bounds a reply that is kept for them.
const maxSharedReply = 16 << 20

var errSpent = errors.New("another request has spent the approval")

// grant is an approval, as a call's later rounds carry it.
type grant struct {
	ID       string `json:"i"`
	Approver string `json:"a"`
	Binding  string `json:"b"`
	Call     string `json:"c,omitempty"`
}

// covers reports whether the pass is for the bound call.
func (p *pass) covers(b approvals.Binding) bool {
	if p.request != nil {
		return p.request.IsFor(b)
	}
	return b.Covers(p.Call, p.Binding, time.Time{})
}

// pass lets one client request through the gate. A nil pass is that of a call with no gate.
type pass struct {
	grant
	// A first round has its request and its client's connection, and a later one its state.
	request    *approvals.Request
	connection context.Context
	round      *requestState

	// unconfirmed is set if the store failed during the spend, which may have been made.
	spent, unconfirmed bool
	// stopBeating is set while the request is running in the book.
	stopBeating context.CancelFunc
	rounds      int
	ending      approvals.Ending
	err         error
}

func (p *pass) keep(reply relay.Reply) {
	if p != nil && p.request != nil && reply.Root.SizeHint() <= maxSharedReply {
		p.ending = approvals.Ending{Reply: reply.Root.Copy(), Modern: reply.Modern}
	}
}

func (p *pass) failed(err error) error {
	if p != nil {
		p.err = err
	}
	return err
}

// spend is the last step before a gated request is sent.
func (x *exchange) spend() error {
	p, g := x.pass, x.g
	if p.rounds++; p.spent {
		return nil // a round that the gateway runs for the same client request
	}
	var err error
	switch {
	case p.round != nil:
		err = g.spendRound(p.round)
	case p.connection.Err() != nil:
		err = errCancelled
	default:
		err = g.spendApproval(p)
	}
	p.spent = err == nil
	return err
}

func (g *Gateway) spendApproval(p *pass) error {
	if err := g.approvals.Spend(p.ID); errors.Is(err, approvals.ErrSettled) || errors.Is(err, approvals.ErrGone) {
		return errSpent
	} else if p.unconfirmed = err != nil; err != nil {
		if errors.Is(err, store.ErrUnreplicated) {
			_ = g.approvals.Refund(p.ID) // which is as unreplicated, and as real
		}
		return storeDown(err)
	}
	if err := g.trail.Commit(approvalLine(audit.Send, p.request)); err != nil {
		return fault.New(fault.Unavailable, "The gateway cannot write its audit trail, so the approved call was not sent. Retry later.").
			Because(errors.Join(err, g.approvals.Refund(p.ID)).Error())
	}
	g.metrics.Approval(p.request.Server, "spent")
	var running context.Context
	running, p.stopBeating = context.WithCancel(g.tasks.Context())
	g.tasks.Go(func(context.Context) {
		for task.Sleep(running, approvals.BeatInterval) {
			_ = g.approvals.Beat(p.ID) // without it, waiters are only told less
		}
	})
	return nil
}

// runApproved makes the call, unless another request gets to spend its approval first.
func (x *exchange) runApproved(r *approvals.Request) (_ answer, ran bool) {
	p := &pass{grant: grant{r.ID, r.Approver, r.Binding, r.Call}, request: r, connection: x.r.Context()}
	x.pass = p
	defer func() {
		if p.stopBeating != nil {
			p.stopBeating()
		}
	}()
	a := x.converse(nil)
	if !p.spent {
		x.pass = nil
		// It may have been turned away from a queue that the winner was in.
		now, err := x.g.approvals.Get(r.ID)
		taken := errors.Is(p.err, errSpent) || errors.Is(err, approvals.ErrGone) || (err == nil && now.State == api.Running)
		return a, p.unconfirmed || !taken
	}
	p.stopBeating()
	var err error
	if p.unsent() {
		err = x.g.approvals.Refund(r.ID)
	} else {
		p.ending.Approver = r.Approver
		p.ending.Failure, _ = errors.AsType[*fault.Error](p.err)
		err = x.g.approvals.Finish(r.ID, p.ending)
	}
	if err != nil {
		x.g.log.Warn("cannot record the end of an approved call; it stays spent", "id", r.ID, "cause", err)
	}
	return a, true
}

// unsent reports whether the pass was spent on a request that the upstream never had.
func (p *pass) unsent() bool {
	failure, _ := errors.AsType[*fault.Error](p.err)
	return p.spent && p.rounds == 1 && failure != nil && failure.NotSent
}

// continueApproved runs a later round of an approved call.
func (x *exchange) continueApproved() answer {
	x.dropUnseen("inputResponses", "requestState")
	a := x.converse(nil)
	if x.pass.unsent() {
		x.g.allowRound(x.resumed)
	}
	return a
}

// allowRound stores a round's nonce. If that fails, the round is refused.
func (g *Gateway) allowRound(state *requestState) {
	_ = g.store.Put(store.Nonces, "round/"+state.Nonce, []byte{1}, state.expiry)
}

// spendRound succeeds once for each later round of an approved call. Its nonce is
// stored until it is spent, and not after, so a store that loses data revives none.
func (g *Gateway) spendRound(state *requestState) error {
	switch first, err := g.store.Swap(store.Nonces, "round/"+state.Nonce, []byte{1}, nil, time.Time{}); {
	case err != nil:
		return storeDown(err)
	case !first:
		return badState(errors.New("it was already used"))
	}
	return nil
}
