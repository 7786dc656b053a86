// Package catalog merges the upstreams' lists into the one that clients see:
// it checks each item, names it, and keeps the result encoded and ready to send.
//
// A Catalog never changes, so calls read it without a lock. The package knows
// nothing of connections.
package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Entry is one tool, prompt, resource or template.
type Entry struct {
	Server string
	// UpstreamName is the upstream's name or URI for the item. Name is what clients see.
	UpstreamName, Name string
	ReadOnly           bool
	HeaderParams       []mcp.ParamHeaderBinding
	// Gate is why a tool's calls need approval, or "". Quarantine is nil for a tool that may be used.
	Gate       string
	Quarantine *Quarantine
	// AlwaysGated is set for a tool with approval: always.
	AlwaysGated bool
	// Connect marks the tool that stands for an upstream until its user has logged in.
	Connect bool

	// modern and legacy are its definition for each era; usually they share one slice.
	modern, legacy []byte
	derived        *derived
	// exact is set if Name needed no sanitising or shortening.
	exact   bool
	matches *regexp.Regexp // the URIs that a template covers
}

// derived is what only some views need of an entry, and is computed on first use.
type derived struct {
	document       func() document
	modern, legacy func() []byte
}

func (e *Entry) derive() *Entry {
	e.derived = &derived{
		document: sync.OnceValue(func() document { return documentOf(e) }),
		modern:   sync.OnceValue(func() []byte { return portable(e.modern) }),
		legacy:   sync.OnceValue(func() []byte { return portable(e.legacy) }),
	}
	return e
}

// Form is one of the ways in which an entry is shown. Only tools are made portable.
type Form struct{ Modern, Portable bool }

// Encoded returns the entry's definition, which must not be changed.
func (e *Entry) Encoded(form Form) []byte {
	switch {
	case !form.Portable && form.Modern:
		return e.modern
	case !form.Portable:
		return e.legacy
	case form.Modern:
		return e.derived.modern()
	}
	return e.derived.legacy()
}

// Source is one upstream's part in a catalog.
type Source struct {
	Name   string
	Server config.Server
	// Lists is nil if nothing is known.
	Lists *relay.Lists
	Pins  *pins.Set
	// Hidden keeps its items out of the lists. They still hold their names and still route.
	Hidden bool
	// Connect adds the tool by which a user logs in.
	Connect bool
}

// Catalog is every upstream's items at one moment.
type Catalog struct {
	entries  [relay.Kinds][]*Entry
	byName   [relay.Kinds]map[string]*Entry
	sections map[string]*section
	ranked   []*section // the more trusted first, then by name
	byScheme map[string]*section
	hidden   map[string]bool
	reports  map[string][]string

	// personal is set for one user's catalog, of which there may be hundreds.
	personal bool

	mu       sync.Mutex
	listings map[listingKey]*Listing
}

// Builder makes catalogs for one config.
type Builder struct {
	naming  config.Naming
	schemes map[string]string
	depth   int
	targets map[string][]mention
}

// NewBuilder returns a Builder for a config.
func NewBuilder(cfg *config.Config) *Builder {
	return &Builder{
		naming:  cfg.Naming,
		schemes: assignSchemes(cfg.Servers),
		targets: targetsOf(cfg),
		depth:   cmp.Or(cfg.Limits.JSONDepth, wire.MaxDepth),
	}
}

// Build merges the sources. The result depends on their content alone, never on
// their order. It redoes only the work that earlier, the Builder's last catalog
// for the same callers, has not done. For one user's catalog, shared is
// everyone's. Either may be nil.
func (b *Builder) Build(sources []Source, earlier, shared *Catalog) *Catalog {
	c := &Catalog{
		sections: map[string]*section{}, byScheme: map[string]*section{}, hidden: map[string]bool{},
		reports:  map[string][]string{},
		personal: shared != nil, listings: map[listingKey]*Listing{},
	}
	for _, source := range sources {
		var old *section
		if shared != nil && shared.sections[source.Name].isFor(source) {
			old = shared.sections[source.Name]
		} else if earlier != nil {
			old = earlier.sections[source.Name]
		}
		s := b.section(source, old)
		c.sections[s.name] = s
		c.hidden[s.name] = source.Hidden
		c.ranked = append(c.ranked, s)
		c.reports[s.name] = slices.Concat(s.reports[:]...)
		if s.uris.scheme != "" {
			c.byScheme[s.uris.scheme] = s
		}
	}
	slices.SortFunc(c.ranked, func(x, y *section) int {
		return cmp.Or(trustRank(x.server)-trustRank(y.server), strings.Compare(x.name, y.name))
	})
	for kind := range relay.Kind(relay.Kinds) {
		c.merge(kind, b.naming)
	}
	return c
}

func trustRank(server config.Server) int {
	return slices.Index([]string{"full", "read_only", "untrusted", "restricted"}, server.Trust)
}

// merge gives each item its final name. A contested name goes to the more
// trusted upstream, then to the item that needed no change, then by name.
func (c *Catalog) merge(kind relay.Kind, naming config.Naming) {
	var all []*Entry
	for _, s := range c.ranked {
		all = append(all, s.entries[kind]...)
		if kind == relay.Tools && s.connect != nil {
			all = append(all, s.connect)
		}
	}
	byName := make(map[string]*Entry, len(all))
	for _, e := range all {
		if holder := byName[e.Name]; holder == nil || c.outranks(e, holder) {
			byName[e.Name] = e
		}
	}
	for _, e := range all {
		switch holder := byName[e.Name]; {
		case holder == e:
			if kind >= relay.Resources && c.shadows(e) {
				delete(byName, e.Name)
				c.report(e.Server, "%s is withheld: it starts with another server's prefix", e.UpstreamName)
				continue
			}
		case kind >= relay.Resources:
			c.report(e.Server, "%s is withheld: another server lists it too; give one of them a prefix", e.UpstreamName)
			continue
		default:
			renamed := e
			for salt := 0; byName[renamed.Name] != nil; salt++ {
				renamed = e.named(kind, withHash(e.Name, e, salt, naming.MaxLength))
			}
			c.report(e.Server, "%s is listed as %s: it collides with %s of %s over the name %s",
				e.UpstreamName, renamed.Name, holder.UpstreamName, holder.Server, e.Name)
			e = renamed
			byName[renamed.Name] = renamed
		}
		if !c.hidden[e.Server] && e.Quarantine == nil {
			c.entries[kind] = append(c.entries[kind], e)
		}
	}
	c.byName[kind] = byName
}

func (c *Catalog) outranks(a, b *Entry) bool {
	inexact := func(e *Entry) int {
		if e.exact {
			return 0
		}
		return 1
	}
	return cmp.Or(trustRank(c.sections[a.Server].server)-trustRank(c.sections[b.Server].server), inexact(a)-inexact(b),
		strings.Compare(a.Server, b.Server), strings.Compare(a.UpstreamName, b.UpstreamName)) < 0
}

func (c *Catalog) report(server, format string, args ...any) {
	c.reports[server] = append(c.reports[server], fmt.Sprintf(format, args...))
}

// named returns a copy of the entry under another name.
func (e *Entry) named(kind relay.Kind, name string) *Entry {
	rename := func(definition []byte) []byte {
		v := wire.Trusted(definition)
		v.Get(kind.Key()).ReplaceText(name)
		return v.Raw()
	}
	out := *e
	out.Name = name
	out.modern = rename(e.modern)
	out.legacy = rename(e.legacy)
	return out.derive()
}

// Find returns the item that clients know by this name, or nil.
func (c *Catalog) Find(kind relay.Kind, name string) *Entry { return c.byName[kind][name] }

// Count returns how many items of a kind an upstream exposes.
func (c *Catalog) Count(server string, kind relay.Kind) (n int) {
	for _, e := range c.entries[kind] {
		if e.Server == server {
			n++
		}
	}
	return n
}

// Reports says what was withheld, repaired, renamed or cut from an upstream's lists.
func (c *Catalog) Reports(server string) []string { return c.reports[server] }

// Offers reports whether an upstream declared the capability at this path.
func (c *Catalog) Offers(server string, path ...string) bool {
	s := c.sections[server]
	if s == nil || s.lists == nil {
		return false
	}
	v := wire.Trusted(s.lists.Capabilities)
	for _, step := range path {
		v = v.Get(step)
	}
	return v.IsObject() || v.IsTrue()
}

// Extension returns the settings of an extension that some upstream declared, or nil.
func (c *Catalog) Extension(name string) []byte {
	for _, s := range c.ranked {
		if c.Offers(s.name, "extensions", name) {
			if settings, err := wire.Parse(wire.Trusted(s.lists.Capabilities).Get("extensions").Get(name).Raw(),
				wire.Strict, wire.MaxDepth); err == nil {
				return settings.Raw()
			}
		}
	}
	return nil
}

// Instructions merges the upstreams' instructions, each under its prefix, for those that the viewer sees something of.
func (c *Catalog) Instructions(naming config.Naming, viewer Viewer) string {
	var parts []string
	for _, s := range c.ranked {
		switch {
		case s.lists == nil || s.lists.Instructions == "" || c.hidden[s.name] || !s.showsAnything(viewer):
		case s.server.Prefix == "":
			parts = append(parts, s.lists.Instructions)
		default:
			parts = append(parts, fmt.Sprintf("## %s (tools and prompts named %s%s*)\n\n%s",
				s.server.Prefix, sanitise(s.server.Prefix), naming.Separator, s.lists.Instructions))
		}
	}
	return strings.Join(parts, "\n\n")
}
