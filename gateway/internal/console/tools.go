package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/views"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	maxRows        = 200
	maxDescription = 240
)

// toolsPage is a search of the catalog. Total counts the matches, of which only the first maxRows are shown.
type toolsPage struct {
	Query string
	Tools []toolRow
	Total int
}

type toolRow struct {
	api.Tool
	Description string
}

// tools shows people the tools that they can call at some view, and admins every tool.
func (ps pages) tools(p *pageRequest) {
	s, caller := p.snapshot, p.actor.Caller
	if !s.Config.Auth.Enabled() {
		caller = identity.New(identity.Anonymous, identity.Anonymous)
	}
	accesses := s.Accesses(caller)
	own := ps.Snapshots.Users.Snapshot(s, caller, s.Policy.For(caller, views.Default))
	page := toolsPage{Query: p.r.FormValue("q")}
	for _, e := range own.Catalog.Tools() {
		visibleSomewhere := slices.ContainsFunc(accesses, func(a *auth.Access) bool { return e.VisibleTo(a, relay.Tools) })
		if !p.actor.Admin && (!visibleSomewhere || e.Quarantine != nil) {
			continue
		}
		description := wire.Trusted(e.Encoded(catalog.Form{Modern: true})).Get("description").Text()
		row := toolRow{
			Tool:        admin.DescribeTool(e, s.Policy.Gates(caller, e.Server, e.UpstreamName, p.actor.Admin)),
			Description: strings.Join(strings.Fields(description), " "),
		}
		if !row.matches(page.Query) {
			continue
		}
		if characters := []rune(row.Description); len(characters) > maxDescription {
			row.Description = string(characters[:maxDescription]) + "…"
		}
		page.Total++
		if page.Total <= maxRows {
			page.Tools = append(page.Tools, row)
		}
	}
	p.show("tools", "Tools", page)
}

// matches reports whether the row has every word of the query.
func (t toolRow) matches(query string) bool {
	text := strings.ToLower(t.Name + " " + t.Server + " " + t.Gate + " " + t.Description)
	for word := range strings.FieldsSeq(strings.ToLower(query)) {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

func (ps pages) pins(p *pageRequest) { p.show("pins", "Pins", ps.Admin.Pins.Describe()) }

func (ps pages) acceptPins(p *pageRequest) {
	digest := cmp.Or(p.r.PostFormValue("digest"), "none") // a form accepts only the diff that it showed
	if _, err := ps.Admin.Pins.Accept(p.actor, p.r.PostFormValue("server"), digest); err != nil {
		p.fail(err)
		return
	}
	p.goTo("pins")
}
