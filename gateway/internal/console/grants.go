package console

import (
	"fmt"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

// grantsPage lists standing approvals. They are not in the inbox, where a new
// request could put its Approve under a pointer that was on its way to Revoke.
type grantsPage struct {
	Grants []api.Grant
	// Made is set after an approval that has made the one grant shown, and says what becomes of its call.
	Made string
}

func (ps pages) grants(p *pageRequest) {
	grants, err := ps.Admin.Grants.List(p.actor)
	if err != nil {
		p.fail(err)
		return
	}
	p.show("grants", "Standing approvals", grantsPage{Grants: grants})
}

func (ps pages) revokeGrant(p *pageRequest) {
	g, err := ps.Admin.Grants.Revoke(p.actor, web.PathValue(p.r, "id"))
	if err != nil {
		p.fail(err)
		return
	}
	p.show("message", "Revoked", message{
		Text:      fmt.Sprintf("That standing approval no longer lets %s call %s without asking.", g.Subject, g.Server),
		Next:      p.frame.Base + consolePath + "grants",
		NextLabel: "Back to the standing approvals",
	})
}
