package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file rewrites an MCP client's file in the gateway's own keys, keeping
// the lines. Load reads the result like any config, and Import prints it.

// dialect is a family of files that agree on variables and units.
type dialect int

const (
	native dialect = iota
	common         // Claude Code, Claude Desktop, Cursor and VS Code
	gemini
	codex
	hermes
)

// serverSections are the places where the JSON formats keep their servers.
var serverSections = []keyPath{{"mcpServers"}, {"servers"}, {"mcp", "servers"}}

func dialectOf(abs string, text []byte, root *yaml.Node) dialect {
	folder := filepath.Base(filepath.Dir(abs))
	switch own := lookup(root, "mcp_servers") != nil; {
	case isTOML(abs, text):
		return codex
	case own && folder == ".hermes":
		return hermes
	case own:
		return native
	}
	if servers := lookup(root, "mcpServers"); servers != nil {
		onlyGemini := func(entry *yaml.Node) bool {
			return cmp.Or(lookup(entry, "httpUrl"), lookup(entry, "includeTools"), lookup(entry, "excludeTools")) != nil
		}
		if folder == ".gemini" || filepath.Base(abs) == "settings.json" || slices.ContainsFunc(servers.Content, onlyGemini) {
			return gemini
		}
	}
	for _, section := range append([]keyPath{{"projects"}}, serverSections...) {
		if lookup(root, section...) != nil {
			return common
		}
	}
	// The translation has the better message for this key in another letter case.
	if isSection(root) && slices.ContainsFunc(root.Content, func(key *yaml.Node) bool { return strings.EqualFold(key.Value, "mcpServers") }) {
		return common
	}
	return native
}

// clientFile is one translation. Its reader words remarks by the client's own keys.
type clientFile struct {
	*reader
	dialect dialect
	root    *yaml.Node
	// project is where relative paths start. personal is set if the file is a user's, for every project.
	project  string
	personal bool
}

// clientEntry is one server, in the gateway's keys.
type clientEntry struct {
	name string
	at   keyPath // in the client's file
	node *yaml.Node
}

func newClientFile(name, abs string, d dialect, root *yaml.Node) *clientFile {
	f := &clientFile{reader: newReader(name, abs), dialect: d, root: root}
	f.project = f.dir
	if slices.Contains([]string{".vscode", ".cursor", ".gemini", ".codex", ".hermes", ".claude"}, filepath.Base(f.dir)) {
		f.project = filepath.Dir(f.dir)
	}
	home, _ := os.UserHomeDir()
	f.personal = f.project == filepath.Clean(home)
	return f
}

// member is a key with its value.
type member struct {
	key   string
	value *yaml.Node
	at    keyPath
	line  int
}

// members returns a section's keys in the order of their lines. To a client, null is the same as absent.
func (f *clientFile) members(n *yaml.Node, at keyPath) (members []member) {
	for key, value := range f.entries(n, at) {
		if path := at.with(key); !isNull(value) {
			members = append(members, member{key, value, path, f.places[path.id()].line})
		}
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(a.line-b.line, a.value.Column-b.value.Column, strings.Compare(a.key, b.key))
	})
	return members
}

// translate returns the config that the file stands for.
func (f *clientFile) translate() *yaml.Node {
	out, servers := sectionNode(1), sectionNode(1)
	rest := f.otherKeys()
	if rules := lookup(f.root, "rules"); rules != nil && isNull(rules) {
		f.warn(keyPath{"rules"}, "is null, which in a client's file is no rules, so everything is allowed; "+
			"write the rules, or remove the key")
	}
	// Someone who adds the gateway's keys means them, and a misspelt one among them must not pass.
	if (f.dialect == common || f.dialect == gemini) && slices.ContainsFunc(rest, func(m member) bool { return hasKey[Config](strings.ToLower(m.key)) }) {
		for _, m := range rest {
			out.Content = append(out.Content, textNode(m.key, m.line), m.value)
		}
	} else {
		f.passOver(rest)
	}
	for _, entry := range f.servers() {
		if lookup(servers, entry.name) != nil {
			f.fail(entry.at, "is in two sections; keep one")
		}
		put(servers, entry.name, entry.node)
	}
	for _, project := range f.projects() {
		f.warn(project.at, "its servers are not served; 'gateway import' carries them over")
	}
	put(out, "mcp_servers", servers)
	return out
}

func hasKey[Section any](key string) bool {
	_, ok := maps.Collect(fieldsOf(reflect.TypeFor[Section]()))[key]
	return ok
}

// The top-level keys that choose among the servers.
var (
	allowLists = []keyPath{{"mcp", "allowed"}, {"allowMCPServers"}}
	denyLists  = []keyPath{{"mcp", "excluded"}, {"excludeMCPServers"}, {"disabledMcpServers"}, {"disabledMcpjsonServers"}}
)

// otherKeys returns the top-level keys that the translation does not read.
func (f *clientFile) otherKeys() (rest []member) {
	read := slices.Concat(serverSections, allowLists, denyLists, []keyPath{{"mcp_servers"}, {"inputs"}, {"mcp", "inputs"}, {"projects"}, {"$schema"}})
	for _, m := range f.members(f.root, nil) {
		members := []member{m}
		if m.key == "mcp" && isSection(m.value) {
			members = f.members(m.value, m.at)
		}
		for _, m := range members {
			switch i := slices.IndexFunc(read, func(p keyPath) bool { return strings.EqualFold(p.id(), m.at.id()) }); {
			case i < 0:
				rest = append(rest, m)
			case !slices.Equal(read[i], m.at):
				f.fail(m.at, wrongCase, read[i].String())
			}
		}
	}
	return rest
}

// passOver lists the client's other settings. Those that may hold something back get a line each.
func (f *clientFile) passOver(rest []member) {
	var keys []string
	var first keyPath
	for _, m := range rest {
		if slices.Contains([]string{
			"permissions", "tools", "excludetools", "coretools", "sandbox", "admin", "allowedmcpservers", "deniedmcpservers",
			"approval_policy", "approvals", "toolsets", "platform_toolsets", "auth", "rules", "views", "rate_limits",
		}, strings.ToLower(m.key)) {
			f.warn(m.at, "is NOT carried over: whatever it forbids is allowed through the gateway, unless rules, trust or tools.exclude say the same")
		} else if keys = append(keys, m.at.String()); first == nil {
			first = m.at
		}
	}
	if len(keys) > 1 {
		f.warn(first, "means nothing to the gateway, and is ignored, as are "+strings.Join(keys[1:], ", "))
	} else if len(keys) == 1 {
		f.warn(first, meaningless)
	}
}

const (
	meaningless = "means nothing to the gateway, and is ignored"
	wrongCase   = "unknown key in this letter case; did you mean %q?"
)

func (f *clientFile) servers() (entries []clientEntry) {
	for _, section := range append([]keyPath{{"mcp_servers"}}, serverSections...) {
		entries = append(entries, f.serversIn(f.root, nil, section)...)
	}
	return entries
}

// serversIn translates one section of servers, under the lists beside it that turn some off.
func (f *clientFile) serversIn(parent *yaml.Node, at, section keyPath) (entries []clientEntry) {
	for _, m := range f.members(lookup(parent, section...), at.with(section...)) {
		node := f.entry(m)
		if node == nil {
			continue
		}
		for i, list := range slices.Concat(allowLists, denyLists) {
			names := lookup(parent, list...)
			if isAllowList := i < len(allowLists); !isNull(names) && isAllowList != namesServer(names, m.key) {
				f.warn(m.at, fmt.Sprintf("is disabled, as %s says", list))
				disable(node)
			}
		}
		// VS Code's gallery names its servers OWNER/NAME.
		name := strings.NewReplacer("/", "-", "*", "-").Replace(m.key)
		if name != m.key {
			f.warn(m.at, fmt.Sprintf("is named %s here, since a name cannot contain / or *", name))
		}
		entries = append(entries, clientEntry{name, m.at, node})
	}
	return entries
}

func namesServer(list *yaml.Node, name string) bool {
	return slices.ContainsFunc(itemsOf(list), func(n *yaml.Node) bool { return strings.EqualFold(strings.TrimSpace(n.Value), name) })
}

func disable(entry *yaml.Node) {
	remove(entry, "enabled")
	put(entry, "enabled", plainNode("false", entry.Line))
}

// projects returns the folders in Claude Code's ~/.claude.json that have servers of their own.
func (f *clientFile) projects() (projects []member) {
	all := lookup(f.root, "projects")
	if f.dialect != common || !isSection(all) {
		return nil
	}
	for _, project := range f.members(all, keyPath{"projects"}) {
		for _, list := range denyLists {
			for _, name := range itemsOf(lookup(project.value, list...)) {
				if lookup(project.value, "mcpServers", name.Value) == nil {
					f.warn(project.at.with(list...), fmt.Sprintf("is NOT carried over: %s is off in that project alone, and the gateway serves every project alike", name.Value))
				}
			}
		}
		if servers := lookup(project.value, "mcpServers"); isSection(servers) && len(servers.Content) > 0 {
			projects = append(projects, project)
		}
	}
	return projects
}

func (f *clientFile) projectServers() (entries []clientEntry) {
	for _, project := range f.projects() {
		inside := *f
		inside.project, inside.personal = project.key, false
		entries = append(entries, inside.serversIn(project.value, project.at, keyPath{"mcpServers"})...)
	}
	return entries
}
