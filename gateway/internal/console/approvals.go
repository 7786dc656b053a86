package console

import (
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

const (
	// maxInboxArguments is the longest that arguments may be and still be shown in the inbox.
	maxInboxArguments = 2 << 10
	// maxDecidedShown is how many decided requests the history lists.
	maxDecidedShown = 100
)

// approvalCard is one request, for one person.
type approvalCard struct {
	api.Approval
	Noun string
	// Barred says why this person may not approve it, or is "".
	Barred string
	// Form is set if this person may approve it with a standing approval.
	Form *standingForm
}

// approvalsPage is the inbox, or with Single one request's own page, or with History the decided requests.
type approvalsPage struct {
	Cards   []approvalCard
	Decided []api.Approval
	// Older counts the decided requests that are not listed.
	Older           int
	Single, History bool
}

func (ps pages) card(a admin.Approval, maxArguments int) approvalCard {
	card := approvalCard{Approval: ps.Admin.Approvals.Describe(a, maxArguments), Noun: a.Noun()}
	switch {
	case a.Barred == nil:
		card.Form = newStandingForm(card.Approval)
	case a.Own:
		card.Barred = "This is your own call, and needs someone else's approval."
	default:
		card.Barred = "You cannot approve this, because " + a.Barred.Error() + "."
	}
	return card
}

func (ps pages) inbox(p *pageRequest) {
	if p.r.URL.Query().Has("decided") {
		ps.history(p)
		return
	}
	requests, err := ps.Admin.Approvals.List(p.actor)
	if err != nil {
		p.fail(err)
		return
	}
	var page approvalsPage
	for _, a := range requests {
		if a.State == api.Pending {
			page.Cards = append(page.Cards, ps.card(a, maxInboxArguments))
		}
	}
	p.show("approvals", "Approvals", page)
}

// history is apart from the inbox, where a new card's Approve could slide under a click that was meant for a link.
func (ps pages) history(p *pageRequest) {
	decided, err := ps.Admin.Approvals.Decided(p.actor)
	if err != nil {
		p.fail(err)
		return
	}
	page := approvalsPage{History: true}
	for _, a := range decided[:min(len(decided), maxDecidedShown)] {
		page.Decided = append(page.Decided, a.Approval)
	}
	page.Older = len(decided) - len(page.Decided)
	p.show("approvals", "Recently decided", page)
}

func (ps pages) approval(p *pageRequest) {
	a, err := ps.Admin.Approvals.Get(p.actor, web.PathValue(p.r, "id"))
	if err != nil {
		p.fail(err)
		return
	}
	p.show("approvals", "Approval", approvalsPage{Single: true, Cards: []approvalCard{ps.card(a, a.Size)}})
}

// decide ends on a page of its own. In the inbox, a second click would land on the next request.
func (ps pages) decide(p *pageRequest) {
	id, approve := web.PathValue(p.r, "id"), web.PathValue(p.r, "decision") == "approve"
	decision, err := ps.readDecision(p, id)
	if err != nil {
		p.fail(err)
		return
	}
	a, err := ps.Admin.Approvals.Decide(p.actor, id, approve, decision)
	if err != nil {
		p.fail(err)
		return
	}
	text := fmt.Sprintf("%s on %s will not run for %s.", a.Tool, a.Server, a.Subject)
	if a.State == api.Approved {
		text = fmt.Sprintf("%s on %s runs once for %s: now if the assistant is still waiting, or else when it repeats the call.",
			a.Tool, a.Server, a.Subject)
	}
	if a.Grant != nil {
		p.show("grants", capitalise(a.State), grantsPage{Made: text, Grants: []api.Grant{*a.Grant}})
		return
	}
	p.show("message", capitalise(a.State), p.withWayBack(text))
}

// readDecision returns what a decision's form holds besides the yes or the no.
func (ps pages) readDecision(p *pageRequest, id string) (api.Decision, error) {
	if !p.r.PostForm.Has("for") {
		return api.Decision{Reason: strings.TrimSpace(p.r.PostFormValue("reason"))}, nil
	}
	a, err := ps.Admin.Approvals.Get(p.actor, id)
	if err != nil {
		return api.Decision{}, err
	}
	form := newStandingForm(ps.Admin.Approvals.Describe(a, a.Size))
	if form == nil {
		return api.Decision{}, api.NewError(api.ErrConflict,
			"the request is already decided, or cannot have a standing approval; reload its page")
	}
	return form.read(p.r.PostForm)
}
