// Package clientfile rewrites an MCP client's file in the gateway's own keys, keeping the line numbers.
// config.Load reads the result like any config, and config.Import prints it. The package does not check
// the result, and knows the config's types only through Schema.
package clientfile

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

	"github.com/mcpgateway/mcp-gateway/config/internal/syntax"
	"github.com/mcpgateway/mcp-gateway/config/internal/yamlnode"
)

// keyPath names a value in a client's file: ["mcpServers", "files", "args", "0"].
type keyPath []string

func (p keyPath) with(keys ...string) keyPath { return slices.Concat(p, keys) }
func (p keyPath) id() string                  { return strings.Join(p, "\x00") }
func (p keyPath) String() string              { return strings.Join(p, ".") }

// Dialect is a family of files that agree on variables and units.
type Dialect int

// The dialects.
const (
	Native Dialect = iota // the gateway's own
	Common                // Claude Code, Claude Desktop, Cursor and VS Code
	Gemini
	Codex
	Hermes
)

// serverSections are the places where the JSON formats keep their servers.
var serverSections = []keyPath{{"mcpServers"}, {"servers"}, {"mcp", "servers"}}

// DialectOf tells from a file's absolute path and its content which client it belongs to.
func DialectOf(abs string, text []byte, root *yaml.Node) Dialect {
	folder := filepath.Base(filepath.Dir(abs))
	switch own := yamlnode.Lookup(root, "mcp_servers") != nil; {
	case IsTOML(abs, text):
		return Codex
	case own && folder == ".hermes":
		return Hermes
	case own:
		return Native
	}
	if servers := yamlnode.Lookup(root, "mcpServers"); servers != nil {
		onlyGemini := func(entry *yaml.Node) bool {
			return cmp.Or(yamlnode.Lookup(entry, "httpUrl"), yamlnode.Lookup(entry, "includeTools"),
				yamlnode.Lookup(entry, "excludeTools")) != nil
		}
		if folder == ".gemini" || filepath.Base(abs) == "settings.json" || slices.ContainsFunc(servers.Content, onlyGemini) {
			return Gemini
		}
	}
	for _, section := range append([]keyPath{{"projects"}}, serverSections...) {
		if yamlnode.Lookup(root, section...) != nil {
			return Common
		}
	}
	// The translation has the better message for this key in another letter case.
	if yamlnode.IsSection(root) && slices.ContainsFunc(root.Content,
		func(key *yaml.Node) bool { return strings.EqualFold(key.Value, "mcpServers") }) {
		return Common
	}
	return Native
}

// Source is a client's file, parsed.
type Source struct {
	Name    string // the file, as the user wrote it
	Dir     string // the absolute path of its directory
	Dialect Dialect
	Root    *yaml.Node
}

// Schema holds the structs whose tags name the gateway's keys.
type Schema struct {
	Config, Server, OAuth reflect.Type
}

// Reader reads the file's sections and collects what is said about its keys. Package config supplies it,
// so that a client's file gets the same checks of duplicate keys and the same form of message as a config.
type Reader interface {
	// Entries returns a section's values by key, and records their lines.
	Entries(section *yaml.Node, at []string) map[string]*yaml.Node
	// Line returns the line of a key that Entries has seen.
	Line(at []string) int
	Fail(at []string, format string, args ...any)
	Warn(at []string, text string)
}

// File is the translation of one client's file.
type File struct {
	Reader
	name    string
	dir     string
	dialect Dialect
	root    *yaml.Node
	schema  Schema
	// project is where relative paths start. personal is set if the file is a user's, for every project.
	project  string
	personal bool
}

// Entry is one server, in the gateway's keys.
type Entry struct {
	Name string
	At   []string // the keys that lead to the server in the client's file
	Node *yaml.Node
}

// New prepares the translation of a file.
func New(source Source, schema Schema, reader Reader) *File {
	f := &File{
		Reader: reader, name: source.Name, dir: source.Dir, dialect: source.Dialect, root: source.Root,
		schema: schema, project: source.Dir,
	}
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
func (f *File) members(n *yaml.Node, at keyPath) (members []member) {
	for key, value := range f.Entries(n, at) {
		if !yamlnode.IsNull(value) {
			path := at.with(key)
			members = append(members, member{key, value, path, f.Line(path)})
		}
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(a.line-b.line, a.value.Column-b.value.Column, strings.Compare(a.key, b.key))
	})
	return members
}

// Translate returns the config that the file stands for.
func (f *File) Translate() *yaml.Node {
	out := yamlnode.NewSection(1)
	servers := yamlnode.NewSection(1)
	rest := f.otherKeys()
	if rules := yamlnode.Lookup(f.root, "rules"); rules != nil && yamlnode.IsNull(rules) {
		f.Warn(keyPath{"rules"}, "is null, which in a client's file is no rules, so everything is allowed; "+
			"write the rules, or remove the key")
	}
	// Someone who adds the gateway's keys means them, and a misspelt one among them must not pass.
	if (f.dialect == Common || f.dialect == Gemini) &&
		slices.ContainsFunc(rest, func(m member) bool { return hasKey(f.schema.Config, strings.ToLower(m.key)) }) {
		for _, m := range rest {
			out.Content = append(out.Content, yamlnode.NewText(m.key, m.line), m.value)
		}
	} else {
		f.warnIgnored(rest)
	}
	for _, entry := range f.servers() {
		if yamlnode.Lookup(servers, entry.Name) != nil {
			f.Fail(entry.At, "is in two sections; keep one")
		}
		yamlnode.Put(servers, entry.Name, entry.Node)
	}
	for _, project := range f.projects() {
		f.Warn(project.at, "its servers are not served; 'gateway import' carries them over")
	}
	yamlnode.Put(out, "mcp_servers", servers)
	return out
}

// AllServers returns the file's servers, with those of each of its projects, and warns of its other settings.
func (f *File) AllServers() []Entry {
	f.warnIgnored(f.otherKeys())
	return append(f.servers(), f.projectServers()...)
}

func hasKey(section reflect.Type, key string) bool {
	_, ok := maps.Collect(syntax.FieldsOf(section))[key]
	return ok
}

// The top-level keys that choose among the servers.
var (
	allowLists = []keyPath{{"mcp", "allowed"}, {"allowMCPServers"}}
	denyLists  = []keyPath{{"mcp", "excluded"}, {"excludeMCPServers"}, {"disabledMcpServers"}, {"disabledMcpjsonServers"}}
)

// otherKeys returns the top-level keys that the translation does not read.
func (f *File) otherKeys() (rest []member) {
	read := slices.Concat(serverSections, allowLists, denyLists,
		[]keyPath{{"mcp_servers"}, {"inputs"}, {"mcp", "inputs"}, {"projects"}, {"$schema"}})
	for _, m := range f.members(f.root, nil) {
		members := []member{m}
		if m.key == "mcp" && yamlnode.IsSection(m.value) {
			members = f.members(m.value, m.at)
		}
		for _, m := range members {
			switch i := slices.IndexFunc(read, func(p keyPath) bool { return strings.EqualFold(p.id(), m.at.id()) }); {
			case i < 0:
				rest = append(rest, m)
			case !slices.Equal(read[i], m.at):
				f.Fail(m.at, syntax.WrongCase, read[i].String())
			}
		}
	}
	return rest
}

// warnIgnored lists the client's other settings. Those that may hold something back get a line each.
func (f *File) warnIgnored(rest []member) {
	var keys []string
	var first keyPath
	for _, m := range rest {
		if slices.Contains([]string{
			"permissions", "tools", "excludetools", "coretools", "sandbox", "admin", "allowedmcpservers", "deniedmcpservers",
			"approval_policy", "approvals", "toolsets", "platform_toolsets", "auth", "rules", "views", "rate_limits",
		}, strings.ToLower(m.key)) {
			f.Warn(m.at, "is NOT carried over: whatever it forbids is allowed through the gateway, unless rules, "+
				"trust or tools.exclude say the same")
			continue
		}
		keys = append(keys, m.at.String())
		if first == nil {
			first = m.at
		}
	}
	if len(keys) > 1 {
		f.Warn(first, "means nothing to the gateway, and is ignored, as are "+strings.Join(keys[1:], ", "))
	} else if len(keys) == 1 {
		f.Warn(first, meaningless)
	}
}

const meaningless = "means nothing to the gateway, and is ignored"

func (f *File) servers() (entries []Entry) {
	for _, section := range append([]keyPath{{"mcp_servers"}}, serverSections...) {
		entries = append(entries, f.serversIn(f.root, nil, section)...)
	}
	return entries
}

// serversIn translates one section of servers, under the lists beside it that turn some off.
func (f *File) serversIn(parent *yaml.Node, at, section keyPath) (entries []Entry) {
	for _, m := range f.members(yamlnode.Lookup(parent, section...), at.with(section...)) {
		node := f.entry(m)
		if node == nil {
			continue
		}
		for i, list := range slices.Concat(allowLists, denyLists) {
			names := yamlnode.Lookup(parent, list...)
			if isAllowList := i < len(allowLists); !yamlnode.IsNull(names) && isAllowList != namesServer(names, m.key) {
				f.Warn(m.at, fmt.Sprintf("is disabled, as %s says", list))
				disable(node)
			}
		}
		// VS Code's gallery names its servers OWNER/NAME.
		name := strings.NewReplacer("/", "-", "*", "-").Replace(m.key)
		if name != m.key {
			f.Warn(m.at, fmt.Sprintf("is named %s here, since a name cannot contain / or *", name))
		}
		entries = append(entries, Entry{name, m.at, node})
	}
	return entries
}

func namesServer(list *yaml.Node, name string) bool {
	return slices.ContainsFunc(yamlnode.Items(list),
		func(n *yaml.Node) bool { return strings.EqualFold(strings.TrimSpace(n.Value), name) })
}

func disable(entry *yaml.Node) {
	yamlnode.Remove(entry, "enabled")
	yamlnode.Put(entry, "enabled", yamlnode.NewPlain("false", entry.Line))
}

// projects returns the folders in Claude Code's ~/.claude.json that have servers of their own.
func (f *File) projects() (projects []member) {
	all := yamlnode.Lookup(f.root, "projects")
	if f.dialect != Common || !yamlnode.IsSection(all) {
		return nil
	}
	for _, project := range f.members(all, keyPath{"projects"}) {
		for _, list := range denyLists {
			for _, name := range yamlnode.Items(yamlnode.Lookup(project.value, list...)) {
				if yamlnode.Lookup(project.value, "mcpServers", name.Value) == nil {
					f.Warn(project.at.with(list...),
						fmt.Sprintf("is NOT carried over: %s is off in that project alone, "+
							"and the gateway serves every project alike", name.Value))
				}
			}
		}
		if servers := yamlnode.Lookup(project.value, "mcpServers"); yamlnode.IsSection(servers) && len(servers.Content) > 0 {
			projects = append(projects, project)
		}
	}
	return projects
}

func (f *File) projectServers() (entries []Entry) {
	for _, project := range f.projects() {
		inside := *f
		inside.project = project.key
		inside.personal = false
		entries = append(entries, inside.serversIn(project.value, project.at, keyPath{"mcpServers"})...)
	}
	return entries
}
