package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/internal/glob"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// section is one upstream's items, checked and encoded under their public names before collisions are resolved.
type section struct {
	name   string
	server config.Server
	naming config.Naming
	depth  int
	uris   URIs
	lists  *relay.Lists
	pins   *pins.Set
	// targets are the patterns for its tools and prompts in rules, views and rate limits.
	targets   []mention
	overrides overrides

	entries [relay.Kinds][]*Entry
	reports [relay.Kinds][]string
	connect *Entry
	listed  map[string]bool // resources and templates, by their own URIs
	// toolDigests is computed on first use.
	toolDigests func() ToolDigests
}

func (s *section) announced(kind relay.Kind) int {
	if s.lists == nil {
		return 0
	}
	return s.lists.Announced[kind]
}

func (s *section) isFor(source Source) bool {
	return s != nil && s.lists == source.Lists && s.pins == source.Pins && (s.connect != nil) == source.Connect
}

func (s *section) connectTool() *Entry {
	e := &Entry{Server: s.name, UpstreamName: "connect", Connect: true}
	s.setPublicName(e, e.UpstreamName)
	e.modern = wire.Encode(mcp.NewTool(e.Name, mcp.WithDestructiveHintAnnotation(false), mcp.WithDescription(
		"Connect the user's account at "+s.name+". It returns a link for the user to open; the tools of "+s.name+
			" can be used after that.")))
	e.legacy = e.modern
	return e.derive()
}

func (b *Builder) section(source Source, old *section) *section {
	if old.isFor(source) {
		return old
	}
	s := &section{
		name: source.Name, server: source.Server, naming: b.naming, depth: b.depth, uris: URIs{b.schemes[source.Name]},
		lists: source.Lists, pins: source.Pins, targets: b.targets[source.Name], listed: map[string]bool{},
	}
	s.toolDigests = sync.OnceValue(s.digestTools)
	if source.Connect {
		s.connect = s.connectTool()
	}
	if s.lists == nil {
		return s
	}
	s.overrides = compileOverrides(s.server.Tools.Overrides)
	for kind := range relay.Kind(relay.Kinds) {
		if old != nil && old.lists != nil && old.pins == s.pins && old.lists.Version == s.lists.Version &&
			old.lists.Notes[kind] == s.lists.Notes[kind] &&
			slices.EqualFunc(old.lists.Items[kind], s.lists.Items[kind], bytes.Equal) {
			s.entries[kind] = old.entries[kind]
			s.reports[kind] = old.reports[kind]
		} else {
			s.fill(kind)
		}
	}
	for _, e := range slices.Concat(s.entries[relay.Resources], s.entries[relay.Templates]) {
		s.listed[e.UpstreamName] = true
	}
	return s
}

func (s *section) fill(kind relay.Kind) {
	tools := s.server.Tools
	if (kind == relay.Prompts && !tools.Prompts) || (kind >= relay.Resources && !tools.Resources) {
		return
	}
	report := func(format string, args ...any) {
		s.reports[kind] = append(s.reports[kind], fmt.Sprintf(format, args...))
	}
	if note := s.lists.Notes[kind]; note != "" {
		report("%s", note)
	}
	include, _ := glob.Compile(tools.Include) // Load has checked the patterns
	exclude, _ := glob.Compile(tools.Exclude)
	seen := map[string]bool{}
	var hidden []string // by trust: read_only
	for i, raw := range s.lists.Items[kind] {
		own := wire.Trusted(raw).Get(kind.Key()).Text()
		label := cmp.Or(own, fmt.Sprintf("item %d of %s", i+1, kind.Method()))
		if own != "" && seen[own] {
			continue
		}
		seen[own] = true
		if kind == relay.Tools &&
			((tools.Include != nil && !include.Match(own)) || (tools.Include == nil && exclude.Match(own))) {
			continue
		}
		e, err := s.entry(kind, own, raw, func(remark string) { report("%s %s", label, remark) })
		switch {
		case err != nil:
			report("%s is withheld: %v", label, err)
			continue
		case kind == relay.Tools && s.server.Trust == "read_only" && !e.ReadOnly:
			hidden = append(hidden, own)
			continue
		case e.Quarantine != nil:
			report("%s is quarantined: %s; 'gateway pins diff %s' shows it", label, e.Quarantine.Reason, s.name)
		}
		s.entries[kind] = append(s.entries[kind], e)
	}
	s.reportUnlisted(kind, seen, report)
	if kind == relay.Tools {
		s.overrides.reportUnused(s.entries[kind], hidden, report)
	}
}

// entry checks one item and encodes it. remark is called with each warning for the operator.
func (s *section) entry(kind relay.Kind, own string, raw []byte, remark func(string)) (*Entry, error) {
	item, err := wire.Parse(raw, wire.Strict, s.depth)
	if err != nil {
		return nil, err
	}
	if own == "" {
		return nil, errors.New("it has no " + kind.Key())
	}
	if name, ambiguous := item.Ambiguous(kind.Key(), "title", "description", "inputSchema", "outputSchema",
		"annotations", "_meta"); ambiguous {
		return nil, wire.AmbiguityError(name)
	}
	e := &Entry{Server: s.name, UpstreamName: own}
	if kind == relay.Tools {
		if hit := s.inspect(e, item); hit != "" {
			remark("looks like a prompt injection: its definition has " + hit)
		}
	}
	repaired := func(repair string) { remark("is repaired: " + repair) }
	repairShape(kind, item, repaired)
	switch kind {
	case relay.Tools:
		return e.derive(), s.tool(e, item, repaired)
	case relay.Prompts:
		s.setPublicName(e, own)
	case relay.Templates:
		if template, err := uritemplate.New(own); err == nil {
			e.matches = template.Regexp()
		}
		fallthrough
	default:
		e.Name = s.uris.Expose(own)
		e.exact = s.uris.scheme != ""
		if !item.Get("name").IsString() {
			item.Set("name", wire.String(own))
			repaired("it had no name")
		}
	}
	item.Get(kind.Key()).ReplaceText(e.Name)
	e.modern = item.Raw()
	e.legacy = e.modern
	return e, nil
}
