package admin

import (
	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/grants"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
)

// Grants shows and revokes standing approvals. Whoever may see one may revoke it.
type Grants struct {
	snapshots *snapshot.Publisher
	store     *grants.Store
	trail     *audit.Trail
}

func (o Grants) isShownTo(actor Actor, g *grants.Grant) bool {
	approvers := o.snapshots.Current().Config.Servers[g.Server].Approval.Approvers
	return actor.Admin || actor.Person.Is(g.Person) || actor.Among(approvers)
}

// List returns the standing approvals in force that an actor may see, the oldest first.
func (o Grants) List(actor Actor) ([]api.Grant, error) {
	all, err := o.store.List("")
	shown := []api.Grant{}
	for _, g := range all {
		if o.isShownTo(actor, g) && !approvals.IsVoid(g, o.snapshots.Current()) {
			shown = append(shown, g.Grant)
		}
	}
	return shown, err
}

// Revoke ends a standing approval, and returns it.
func (o Grants) Revoke(actor Actor, id string) (api.Grant, error) {
	g, err := o.store.Get(id)
	if err != nil {
		return api.Grant{}, err
	}
	if !o.isShownTo(actor, g) {
		return api.Grant{}, grants.ErrGone
	}
	if err := o.store.Delete(id); err != nil {
		return api.Grant{}, err
	}
	o.trail.Add(g.AuditLine("revoked", actor.Name))
	return g.Grant, nil
}
