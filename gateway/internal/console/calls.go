package console

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/admin"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
)

// callsPage is part of the audit trail.
type callsPage struct {
	Query audit.Query
	Lines []audit.Line
}

func (ps pages) calls(p *pageRequest) {
	query, err := admin.ParseAuditQuery(p.r.URL.Query().Get)
	if err != nil {
		p.refuse(http.StatusBadRequest, err.Error())
		return
	}
	query.Limit = maxRows
	lines, err := ps.Admin.Audit.Find(p.r.Context(), p.actor, query)
	if err != nil {
		p.fail(err)
		return
	}
	p.show("calls", "Calls", callsPage{Query: query, Lines: lines})
}
