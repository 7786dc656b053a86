package adminapi

import (
	"net/http"
	"slices"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
)

// This file is the routes for admins.

func (a *API) listServers(w http.ResponseWriter, _ *http.Request) {
	web.WriteJSON(w, http.StatusOK, a.Admin.Servers.Status())
}

func (a *API) reconnect(w http.ResponseWriter, r *http.Request) {
	before, err := a.Admin.Servers.Reconnect(web.PathValue(r, "name"))
	writeResult(w, before, err)
}

func (a *API) listCatalog(w http.ResponseWriter, _ *http.Request) {
	web.WriteJSON(w, http.StatusOK, admin.DescribeCatalog(a.Snapshots.Current()))
}

func (a *API) listPins(w http.ResponseWriter, _ *http.Request) {
	web.WriteJSON(w, http.StatusOK, a.Admin.Pins.Describe())
}

func (a *API) acceptPins(w http.ResponseWriter, r *http.Request) {
	var seen api.ServerPins
	if !readBody(w, r, &seen) {
		return
	}
	accepted, err := a.Admin.Pins.Accept(actorOf(r), web.PathValue(r, "name"), seen.Digest)
	writeResult(w, accepted, err)
}

func (a *API) listAudit(w http.ResponseWriter, r *http.Request) {
	q, err := admin.ParseAuditQuery(r.URL.Query().Get)
	if err != nil {
		web.WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	lines, err := a.Admin.Audit.Find(r.Context(), actorOf(r), q)
	slices.Reverse(lines)
	writeResult(w, api.Audit{Lines: append([]audit.Line{}, lines...)}, err)
}
