package console

import (
	"fmt"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

// maxInboxArguments is the longest that arguments may be and still be shown in the inbox.
const maxInboxArguments = 2 << 10

// approvalCard is one request, for one person.
type approvalCard struct {
	api.Approval
	Noun string
	// Barred says why this person may not approve it, or is "".
	Barred string
}

// approvalsPage is the inbox, or with Single one request's own page.
type approvalsPage struct {
	Pending, Decided []approvalCard
	Single           bool
}

func (ps pages) card(a admin.Approval, maxArguments int) approvalCard {
	card := approvalCard{Approval: ps.Admin.Approvals.Describe(a, maxArguments), Noun: a.Noun()}
	switch {
	case a.Barred == nil:
	case a.Own:
		card.Barred = "This is your own call, and needs someone else's approval."
	default:
		card.Barred = "You cannot approve this, because " + a.Barred.Error() + "."
	}
	return card
}

func (ps pages) inbox(p *pageRequest) {
	requests, err := ps.Admin.Approvals.List(p.actor)
	if err != nil {
		p.fail(err)
		return
	}
	var page approvalsPage
	for _, a := range requests {
		if a.State == api.Pending {
			page.Pending = append(page.Pending, ps.card(a, maxInboxArguments))
		} else {
			page.Decided = append(page.Decided, ps.card(a, 0))
		}
	}
	p.show("approvals", "Approvals", page)
}

func (ps pages) approval(p *pageRequest) {
	a, err := ps.Admin.Approvals.Get(p.actor, web.PathValue(p.r, "id"))
	if err != nil {
		p.fail(err)
		return
	}
	p.show("approvals", "Approval", approvalsPage{Single: true, Pending: []approvalCard{ps.card(a, a.Size)}})
}

// decide ends on a page of its own. In the inbox, a second click would land on the next request.
func (ps pages) decide(p *pageRequest) {
	a, err := ps.Admin.Approvals.Decide(p.actor, web.PathValue(p.r, "id"), web.PathValue(p.r, "decision") == "approve", api.Decision{})
	if err != nil {
		p.fail(err)
		return
	}
	text := fmt.Sprintf("%s on %s will not run for %s.", a.Tool, a.Server, a.Subject)
	if a.State == api.Approved {
		text = fmt.Sprintf("%s on %s runs once for %s: now if the assistant is still waiting, or else when it repeats the call.",
			a.Tool, a.Server, a.Subject)
	}
	p.show("message", capitalise(a.State), p.withWayBack(text))
}
