package gateway

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/console"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file gathers what each page of the console shows, and acts on its forms.

const (
	// Traffic is drawn from the audit trail: a bar a minute, from so many lines at most.
	trafficMinutes, trafficLines = 15, 20_000
	maxRows                      = 200
	maxDescription               = 240
)

func (g *Gateway) consoleRoutes(router chi.Router) {
	const anyone, admins = false, true
	router.Get("/static/{file}", console.Static)
	router.Get("/sign-in", g.signIn)
	router.Post("/sign-out", g.forVisitors(anyone, g.signOut))
	router.Get("/", g.forVisitors(anyone, g.inboxPage))
	router.Get("/approvals", g.forVisitors(anyone, g.inboxPage))
	router.Get("/approvals/{id}", g.forVisitors(anyone, g.approvalPage))
	router.Post("/approvals/{id}/{decision:approve|deny}", g.forVisitors(anyone, g.decisionForm))
	router.Get("/upstreams", g.forVisitors(admins, g.upstreamsPage))
	router.Post("/upstreams/{name}/reconnect", g.forVisitors(admins, g.reconnectForm))
	router.Get("/tools", g.forVisitors(anyone, g.toolsPage))
	router.Get("/pins", g.forVisitors(admins, func(v *visitor) { v.show("pins", "Pins", g.describePins()) }))
	router.Post("/pins/accept", g.forVisitors(admins, g.acceptForm))
	router.Get("/calls", g.forVisitors(anyone, g.callsPage))
	router.Get("/connections", g.forVisitors(anyone, connectionsPage))
	router.Post("/connections/{action:connect|disconnect}", g.forVisitors(anyone, g.connectionForm))
	router.NotFound(g.forVisitors(anyone, func(v *visitor) { v.refuse(http.StatusNotFound, "there is no such page") }))
}

func (g *Gateway) card(v *visitor, r *approvals.Request, limit int) console.Approval {
	may := v.standingOf(v.person, r)
	card := console.Approval{Approval: g.withArguments(r, limit), Noun: nounOf(r.Method)}
	switch {
	case may.barred == nil:
	case may.own:
		card.Barred = "This is your own call, and needs someone else's approval."
	default:
		card.Barred = "You cannot approve this, because " + may.barred.Error() + "."
	}
	return card
}

func (g *Gateway) inboxPage(v *visitor) {
	requests, err := g.approvalsFor(v.person)
	if err != nil {
		v.refuse(statusOfDecision(err), err.Error())
		return
	}
	var inbox console.Approvals
	for _, r := range requests {
		if r.State == api.Pending {
			inbox.Pending = append(inbox.Pending, g.card(v, r, maxListedArguments/8))
		} else {
			inbox.Decided = append(inbox.Decided, g.card(v, r, 0))
		}
	}
	v.show("approvals", "Approvals", inbox)
}

func (g *Gateway) approvalPage(v *visitor) {
	r, _, err := g.approvalFor(v.person, pathValue(v.r, "id"))
	if err != nil {
		v.refuse(statusOfDecision(err), err.Error())
		return
	}
	v.show("approvals", "Approval", console.Approvals{Single: true, Pending: []console.Approval{g.card(v, r, r.Size)}})
}

func (g *Gateway) decisionForm(v *visitor) {
	r, err := g.decideAs(v.person, pathValue(v.r, "id"), pathValue(v.r, "decision") == "approve")
	if err != nil {
		v.refuse(statusOfDecision(err), err.Error())
		return
	}
	// Not the inbox, where a second click would land on the next request.
	text := r.Tool + " on " + r.Server + " will not run for " + r.Subject + "."
	if r.State == api.Approved {
		text = r.Tool + " on " + r.Server + " runs once for " + r.Subject + ": now if the assistant is still waiting, or else when it repeats the call."
	}
	v.show("message", strings.ToUpper(r.State[:1])+r.State[1:], console.Message{Text: text, Next: v.frame.Base + consoleTarget, NextLabel: "Back to the approvals"})
}

func (g *Gateway) upstreamsPage(v *visitor) {
	const window = trafficMinutes * time.Minute
	type minutes [trafficMinutes]struct{ calls, failures int }
	status, traffic := g.status(), map[string]*minutes{}
	for _, s := range status.Servers {
		traffic[s.Name] = new(minutes)
	}
	lines, _ := g.trail.Find(audit.Query{Event: audit.Call, Since: time.Now().Add(-window), Limit: trafficLines}) // health is worth showing without
	page := console.Upstreams{Config: status.Config, Window: window}
	if len(lines) == trafficLines {
		page.Window = time.Since(lines[len(lines)-1].Time)
	}
	for _, l := range lines {
		if age := int(time.Since(l.Time) / time.Minute); traffic[l.Server] != nil && age >= 0 && age < trafficMinutes {
			minute := &traffic[l.Server][trafficMinutes-1-age]
			if minute.calls++; l.Outcome != outcomeOK && l.Outcome != "input_required" && !strings.HasPrefix(l.Outcome, "approval_") {
				minute.failures++
			}
		}
	}
	for _, s := range status.Servers {
		u, most := console.Upstream{Server: s, Trust: v.cfg.Servers[s.Name].Trust}, 1
		for _, minute := range traffic[s.Name] {
			u.Calls, u.Failures, most = u.Calls+minute.calls, u.Failures+minute.failures, max(most, minute.calls)
		}
		for i, minute := range traffic[s.Name] {
			u.Bars = append(u.Bars, console.Bar{X: 10*i + 1, Y: 100 - 100*minute.calls/most, FailedY: 100 - 100*minute.failures/most})
		}
		page.Servers = append(page.Servers, u)
	}
	v.show("upstreams", "Upstreams", page)
}

func (g *Gateway) reconnectForm(v *visitor) {
	if _, status, err := g.reconnect(pathValue(v.r, "name")); err != nil {
		v.refuse(status, "it was not reconnected: "+err.Error())
		return
	}
	v.goTo("upstreams")
}

// toolsPage shows people the tools that they can call at some view, and admins every tool.
func (g *Gateway) toolsPage(v *visitor) {
	caller := v.Caller
	if !v.cfg.Auth.Enabled() {
		caller = identity.New(identity.Anonymous, identity.Anonymous)
	}
	accesses := v.accessesOf(caller)
	page, c := console.Tools{Query: v.r.FormValue("q")}, g.personalise(v.snapshot, caller, v.policy.For(caller, defaultView)).catalog
	for _, e := range c.Tools() {
		at := slices.IndexFunc(accesses, func(a *auth.Access) bool { return e.VisibleTo(a, relay.Tools) })
		if !v.frame.Admin && (at < 0 || e.Quarantine != nil) {
			continue
		}
		row := console.Tool{Tool: describeTool(e, v.policy.Gates(caller, e.Server, e.Own, v.frame.Admin))}
		row.Description = strings.Join(strings.Fields(wire.Trusted(e.Encoded(catalog.Form{Modern: true})).Get("description").Text()), " ")
		text := strings.ToLower(row.Name + " " + row.Server + " " + row.Gate + " " + row.Description)
		if slices.ContainsFunc(strings.Fields(strings.ToLower(page.Query)), func(word string) bool { return !strings.Contains(text, word) }) {
			continue
		}
		if description := []rune(row.Description); len(description) > maxDescription {
			row.Description = string(description[:maxDescription]) + "…"
		}
		if page.Total++; page.Total <= maxRows {
			page.Tools = append(page.Tools, row)
		}
	}
	v.show("tools", "Tools", page)
}

func (g *Gateway) acceptForm(v *visitor) {
	if _, err := g.acceptPins(v.person, v.r.PostFormValue("server"), cmp.Or(v.r.PostFormValue("digest"), "none")); err != nil {
		v.refuse(statusOfAcceptance(err), err.Error())
		return
	}
	v.goTo("pins")
}

func (g *Gateway) callsPage(v *visitor) {
	q, err := auditQuery(v.r.URL.Query())
	page, status := console.Calls{Query: q}, http.StatusBadRequest
	if q.Limit = maxRows; err == nil {
		page.Lines, err = g.auditFor(v.person, q)
		status = http.StatusServiceUnavailable
	}
	if err != nil {
		v.refuse(status, err.Error())
		return
	}
	v.show("calls", "Calls", page)
}

func connectionsPage(v *visitor) {
	var connections []console.Connection
	for _, name := range slices.Sorted(maps.Keys(v.upstreams)) {
		if a, theirs := v.accountOf(v.Caller, name); theirs && v.upstreams[name].takesLogins() {
			connections = append(connections, console.Connection{Server: name, Shared: a.User == "", Since: v.upstreams[name].credentials.OAuth.LoggedInAt(a.User)})
		}
	}
	v.show("connections", "Connections", connections)
}

func (g *Gateway) connectionForm(v *visitor) {
	a, theirs := v.accountOf(v.Caller, v.r.PostFormValue("server"))
	u := v.upstreams[a.Server]
	if !theirs || !u.takesLogins() {
		v.refuse(http.StatusNotFound, "you have no account to connect at that server")
		return
	}
	var address string
	var err error
	if pathValue(v.r, "action") == "disconnect" {
		err = g.endLogin(a, u)
	} else {
		address, err = v.beginLogin(v.r, a, v.markBrowser(v.w, v.r))
	}
	switch {
	case err != nil:
		v.refuse(http.StatusBadGateway, "that did not work: "+err.Error())
	case address == "":
		v.goTo("connections")
	default:
		v.show("message", "Connect "+a.Server, console.Message{Text: "You will be asked to approve the gateway at " + a.Server + ".", Next: address, NextLabel: "Continue"})
	}
}
