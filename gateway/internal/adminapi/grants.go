package adminapi

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

func (a *API) listGrants(w http.ResponseWriter, r *http.Request) {
	list, err := a.Admin.Grants.List(actorOf(r))
	writeResult(w, api.Grants{Grants: list}, err)
}

func (a *API) revokeGrant(w http.ResponseWriter, r *http.Request) {
	revoked, err := a.Admin.Grants.Revoke(actorOf(r), web.PathValue(r, "id"))
	writeResult(w, revoked, err)
}
