package adminapi

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

func (a *API) listApprovals(w http.ResponseWriter, r *http.Request) {
	requests, err := a.Admin.Approvals.List(actorOf(r))
	list := api.Approvals{Approvals: []api.Approval{}}
	for _, request := range requests {
		if request.State == api.Pending {
			list.Approvals = append(list.Approvals, a.Admin.Approvals.Describe(request, approvals.MaxListedArguments))
		}
	}
	writeResult(w, list, err)
}

func (a *API) showApproval(w http.ResponseWriter, r *http.Request) {
	request, err := a.Admin.Approvals.Get(actorOf(r), web.PathValue(r, "id"))
	if err != nil {
		writeResult(w, nil, err)
		return
	}
	shown := request.Approval
	shown.Arguments, err = a.Admin.Approvals.Arguments(request)
	writeResult(w, shown, err)
}

func (a *API) decide(approve bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		decided, err := a.Admin.Approvals.Decide(actorOf(r), web.PathValue(r, "id"), approve)
		writeResult(w, decided, err)
	}
}
