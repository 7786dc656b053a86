package approvals

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/grants"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file ends the standing approvals whose tools or upstreams have changed.

// basisOf returns what a standing approval of a tool rests on at present.
func basisOf(server *snapshot.Server, tools catalog.ToolDigests, tool string) grants.Basis {
	settings := server.Config.Approval
	parts := []string{server.Identity, server.Config.Trust, settings.By, settings.MaxStanding.String()}
	upstream := sha256.Sum256(wire.Encode(append(parts, settings.Approvers...)))
	return grants.Basis{Upstream: hex.EncodeToString(upstream[:]), Tool: tools.ByName[tool], AllTools: tools.All}
}

// IsVoid judges a standing approval by a shared snapshot. Where that lacks the
// upstream's tools, as when each user has their own, only the upstream is compared.
func IsVoid(g *grants.Grant, shared *snapshot.Snapshot) bool {
	server := shared.Servers[g.Server]
	if server == nil {
		return true
	}
	tools, known := shared.Catalog.ToolDigests(g.Server)
	now := basisOf(server, tools, g.Tool)
	if !known || server.Config.Catalog == "user" {
		return now.Upstream != g.Basis.Upstream
	}
	return g.IsVoid(g.Tool, now)
}

// EndVoidGrants deletes each standing approval as a new snapshot makes it void, so that it does not come
// back if the change is undone. It leaves those that were made under a config which this replica has yet to see.
func (s *Service) EndVoidGrants(ctx context.Context) {
	for before := s.Snapshot(); ; {
		select {
		case <-ctx.Done():
			return
		case <-before.Replaced():
		}
		now := s.Snapshot()
		all, _ := s.Grants.List("") // one that is missed covers nothing while the change lasts
		for _, g := range all {
			if IsVoid(g, now) && !IsVoid(g, before) {
				s.endVoidGrant(g)
			}
		}
		before = now
	}
}

func (s *Service) endVoidGrant(g *grants.Grant) {
	if err := s.Grants.Delete(g.ID); err == nil {
		s.Trail.Add(g.AuditLine("void", ""))
	}
}

// findGrant returns a standing approval that covers a call, or nil. It also ends those that
// the call shows to be void, which no shared snapshot does for a user's own tools.
func (s *Service) findGrant(call grants.Call) (*grants.Grant, error) {
	held, err := s.Grants.List(call.Caller)
	if err != nil {
		return nil, err
	}
	for _, g := range held {
		if g.Covers(call) {
			return g, nil
		}
		if g.Server == call.Server && g.IsVoid(call.Tool, call.Basis) {
			s.endVoidGrant(g)
		}
	}
	return nil, nil
}
