package console

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/accounts"
)

// connectionRow is one login at an upstream.
type connectionRow struct {
	Server string
	Shared bool
	// Since is zero if the account is not connected.
	Since time.Time
	// Warning says why the login will not last.
	Warning string
}

func (pages) connections(p *pageRequest) {
	var rows []connectionRow
	for _, name := range slices.Sorted(maps.Keys(p.snapshot.Servers)) {
		if a, allowed := accounts.Of(p.snapshot.Generation, p.actor.Caller, name); allowed && a.TakesLogins() {
			rows = append(rows, connectionRow{Server: name, Shared: a.User == "", Since: a.LoggedInAt(), Warning: a.Warning()})
		}
	}
	p.show("connections", "Connections", rows)
}

// accountInForm returns false if it has refused the request.
func accountInForm(p *pageRequest) (accounts.Account, bool) {
	a, allowed := accounts.Of(p.snapshot.Generation, p.actor.Caller, p.r.PostFormValue("server"))
	if !allowed || !a.TakesLogins() {
		p.refuse(http.StatusNotFound, "you have no account to connect at that server")
		return a, false
	}
	return a, true
}

func (ps pages) connect(p *pageRequest) {
	a, ok := accountInForm(p)
	if !ok {
		return
	}
	address, err := ps.Accounts.BeginLogin(p.r.Context(), a, p.r.Host, p.ensureBrowserSecret())
	if err != nil {
		p.refuse(http.StatusBadGateway, "that did not work: "+err.Error())
		return
	}
	p.show("message", "Connect "+a.Server.Name, message{Text: approveAt(a), Next: address, NextLabel: "Continue"})
}

func (ps pages) disconnect(p *pageRequest) {
	a, ok := accountInForm(p)
	if !ok {
		return
	}
	switch warning, err := ps.Accounts.Logout(p.r.Context(), a); {
	case err != nil:
		p.refuse(http.StatusBadGateway, "that did not work: "+err.Error())
	case warning != "":
		p.show("message", "Disconnected from "+a.Server.Name, message{Text: warning})
	default:
		p.goTo("connections")
	}
}
