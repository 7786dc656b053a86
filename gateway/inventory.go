package gateway

import (
	"bytes"
	"maps"
	"net/http"
	"slices"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file describes the tools and the views to an operator.

func describeTool(e *catalog.Entry, byRule bool) api.Tool {
	tool := api.Tool{Name: e.Name, Server: e.Server, Own: e.Own, ReadOnly: e.ReadOnly, Gate: "runs"}
	switch {
	case e.Quarantine != nil:
		tool.Gate, tool.Reason = "quarantined", e.Quarantine.Reason
	case e.Gate != "":
		tool.Gate, tool.Reason = "approval", e.Gate
	case byRule:
		tool.Gate, tool.Reason = "approval_by_rule", "for the callers and arguments that the rule names"
	}
	return tool
}

func (s *snapshot) describeView(name string) api.View {
	access := s.policy.Widest(name)
	list := bytes.Join(slices.Concat([][]byte{[]byte("[")}, listed(s.catalog, access, relay.Tools, true), [][]byte{[]byte("]")}), nil)
	view := api.View{Name: name, Bytes: len(list)}
	for tool := range wire.Trusted(list).Children() {
		view.Tools, view.LongestName = view.Tools+1, max(view.LongestName, len(tool.Get("name").Text()))
		if catalog.HasBareArray(tool) {
			view.BareArrays++
		}
	}
	return view
}

func (g *Gateway) listCatalog(w http.ResponseWriter, _ *http.Request, p person) {
	s := g.current.Load()
	all := api.Catalog{Tools: []api.Tool{}, Views: []api.View{s.describeView(defaultView)}}
	for _, e := range s.catalog.Tools() {
		all.Tools = append(all.Tools, describeTool(e, s.policy.Gates(p.Caller, e.Server, e.Own, true)))
	}
	for _, name := range slices.Sorted(maps.Keys(s.cfg.Views)) {
		if name != defaultView {
			all.Views = append(all.Views, s.describeView(name))
		}
	}
	writeJSON(w, http.StatusOK, all)
}
