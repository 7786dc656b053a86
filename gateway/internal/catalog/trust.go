package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file holds a tool to its upstream's trust tier and pins.

// Quarantine is why a tool is hidden and refused, and the definition that a person could accept.
type Quarantine struct {
	Reason string
	Pin    pins.Pin
}

// inspect looks at a tool as the upstream sent it, and returns what the scan found, if anything.
func (s *section) inspect(e *Entry, tool wire.Value) (hit string) {
	hit = injection(tool)
	suspect := hit != "" && s.server.Trust != "full"
	if !suspect && !s.server.Pin {
		return hit
	}
	pin := pins.Of(tool)
	variants := s.pins.Variants(e.UpstreamName)
	at := slices.IndexFunc(variants, func(p pins.Pin) bool { return p.Digest == pin.Digest })
	reason := "its definition has changed"
	switch {
	case at >= 0 && variants[at].Reviewed:
		return ""
	case suspect:
		reason = "its definition has " + hit
	case at >= 0:
		return hit
	case s.pins == nil || !s.pins.Seen:
		reason = "its pin cannot be read from the store"
	case variants == nil:
		reason = "it is new"
	}
	e.Quarantine = &Quarantine{reason, pin}
	return ""
}

// gate returns why a tool's calls need approval, or "".
func (s *section) gate(e *Entry, override string) string {
	switch {
	case override == "always":
		return "the tool always needs approval"
	case override == "never", s.server.Trust == "full":
		return ""
	case s.server.Trust == "restricted":
		return "the server is restricted"
	case e.ReadOnly:
		return ""
	}
	return "the server is untrusted, and the tool is not read-only"
}

// Quarantined returns an upstream's tools that wait for a person to accept them.
func (c *Catalog) Quarantined(server string) (entries []*Entry) {
	if s := c.sections[server]; s != nil {
		for _, e := range s.entries[relay.Tools] {
			if e.Quarantine != nil {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// IsFrom reports whether an upstream's part was built from these lists and pins.
func (c *Catalog) IsFrom(server string, lists *relay.Lists, set *pins.Set) bool {
	s := c.sections[server]
	return s != nil && s.lists == lists && s.pins == set
}

// Tools returns every tool that has a name, hidden and quarantined ones too, in the order of the names.
func (c *Catalog) Tools() []*Entry {
	return slices.SortedFunc(maps.Values(c.byName[relay.Tools]),
		func(a, b *Entry) int { return strings.Compare(a.Name, b.Name) })
}
