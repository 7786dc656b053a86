package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

// Import reads MCP clients' files and returns one config for all their
// servers, with variables in place of literal secrets. The notes, which the
// config also has as comments, say what was not carried over and what to set.
func Import(paths ...string) (config []byte, notes []string, err error) {
	im := &importer{servers: sectionNode(0), kept: map[string]keptEntry{}}
	for _, path := range paths {
		err = errors.Join(err, im.file(path))
	}
	if err != nil {
		return nil, nil, err
	}
	notes = slices.Concat(im.notes, hideSecrets(im.servers, im.kept))

	var out bytes.Buffer
	fmt.Fprintf(&out, "# Made by 'gateway import' from %s.\n", visible.Line(strings.Join(paths, ", ")))
	out.WriteString("# If a server wants a login, give it \"auth: oauth\" and run 'gateway login NAME'.\n")
	if len(notes) > 0 {
		out.WriteString("#\n# To do, or to know:\n")
	}
	for i, note := range notes {
		notes[i] = visible.Line(note)
		fmt.Fprintf(&out, "# - %s\n", notes[i])
	}
	out.WriteString("\n")
	root := sectionNode(0)
	put(root, "mcp_servers", im.servers)
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return nil, nil, fmt.Errorf("cannot write the config: %w", err)
	}
	return out.Bytes(), notes, nil
}

type importer struct {
	servers *yaml.Node
	kept    map[string]keptEntry
	notes   []string
}

// keptEntry is where an imported server came from, and its settings before any secret was hidden.
type keptEntry struct {
	file     string
	settings string
}

func (im *importer) file(path string) error {
	abs, err := filepath.Abs(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	r := newReader(path, abs)
	text, err := r.read()
	if err != nil {
		return fmt.Errorf("cannot import: %w", err)
	}
	root, err := parse(path, text)
	if err != nil {
		return err
	}
	d := dialectOf(abs, text, root)
	if d == native {
		d = hermes // whose mcp_servers are the gateway's
	}
	f := newClientFile(path, abs, d, root)
	f.warnings = r.warnings
	f.passOver(f.otherKeys())
	entries := append(f.servers(), f.projectServers()...)
	if len(f.mistakes) > 0 {
		return errors.New(strings.Join(inOrder(f.mistakes), "\n"))
	}
	if d == hermes && lookup(root, "mcp_servers") == nil {
		return fmt.Errorf("%s: has no mcpServers, servers or mcp_servers; name a client's MCP config, such as .mcp.json", path)
	}
	if len(entries) == 0 {
		f.warn(nil, "has no server to import")
	}
	for _, entry := range entries {
		if f.vet(entry) {
			im.add(f, entry)
		}
	}
	im.notes = append(im.notes, inOrder(f.warnings)...)
	return nil
}

// vet loads an entry by itself, and reports whether it belongs in the result.
func (f *clientFile) vet(entry clientEntry) bool {
	if !f.splitCommand(entry) {
		return false
	}
	root, servers := sectionNode(1), sectionNode(1)
	put(servers, entry.name, entry.node)
	put(root, "mcp_servers", servers)
	r := newReader(f.name, f.files[0])
	r.serversKey = entry.at[:len(entry.at)-1].String()
	// The result is for another time and place, so this process's MCP_GATEWAY_ variables have no say.
	cfg, err := r.decode(r.section(root, reflect.TypeFor[Config](), nil))
	if err != nil {
		f.warn(entry.at, "is left out: "+err.Error())
		return false
	}
	server := cfg.Servers[entry.name]
	if why := loop(cfg, server); why != "" {
		f.warn(entry.at, why)
		return false
	}
	cfg.Auth.Anonymous = true
	r.finishServer(cfg, entry.name, &server)
	for _, mistake := range r.mistakes {
		f.warnings = append(f.warnings, remark{mistake.line, mistake.text + "; the server is left out"})
	}
	f.warnings = slices.Concat(f.warnings, r.warnings, r.problems[entry.name])
	return len(r.mistakes) == 0
}

// splitCommand moves the rest of a command line to args. It returns false if it would take a shell to read it.
func (f *clientFile) splitCommand(entry clientEntry) bool {
	command, at := lookup(entry.node, "command"), entry.at.with("command")
	if command == nil || !isCommandLine(strings.TrimSpace(command.Value), f.project) {
		return true
	}
	words := strings.Fields(command.Value)
	if strings.ContainsAny(command.Value, "\"'`|&;<>\\") || strings.Contains(words[0], "=") {
		f.warn(at, commandLine+"; the server is left out")
		return false
	}
	f.warn(at, "is a whole command line, and was split at its spaces into command and args")
	args := listNode(words[1:], command.Line)
	args.Content = append(args.Content, itemsOf(lookup(entry.node, "args"))...)
	command.Value = words[0]
	remove(entry.node, "args")
	put(entry.node, "args", args)
	return true
}

// add keeps one of two entries that are the same, and renames the second of two that share only a name.
func (im *importer) add(f *clientFile, entry clientEntry) {
	sortKeys(entry.node)
	name, settings := entry.name, canonical(entry.node)
	for n := 2; im.kept[name] != (keptEntry{}); n++ {
		if im.kept[name].settings == settings {
			f.warn(entry.at, fmt.Sprintf("is the same as %s from %s, and is kept once", name, im.kept[name].file))
			return
		}
		name = fmt.Sprintf("%s-%d", entry.name, n)
	}
	if name != entry.name {
		f.warn(entry.at, fmt.Sprintf("is named %s here, because %s has a different %s; each keeps only its own limits, so remove one if they are one server",
			name, im.kept[entry.name].file, entry.name))
	}
	im.kept[name] = keptEntry{f.name, settings}
	key := textNode(name, 0)
	key.HeadComment = visible.Line(fmt.Sprintf("From %s:%d", f.name, entry.node.Line))
	im.servers.Content = append(im.servers.Content, key, entry.node)
}

// sortKeys puts an entry's keys in the order of Server's fields.
func sortKeys(entry *yaml.Node) {
	var sorted []*yaml.Node
	for key := range fieldsOf(reflect.TypeFor[Server]()) {
		if value := lookup(entry, key); value != nil {
			sorted = append(sorted, textNode(key, value.Line), value)
		}
	}
	entry.Content = sorted
}

// canonical spells a value in a way that ignores the order of keys, and empty args and env.
func canonical(n *yaml.Node) string {
	var parts []string
	if isSection(n) {
		values := map[string]*yaml.Node{}
		for pair := range slices.Chunk(n.Content, 2) {
			if key := pair[0].Value; len(pair[1].Content) > 0 || (key != "args" && key != "env") {
				values[key] = pair[1]
			}
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			parts = append(parts, key, canonical(values[key]))
		}
	} else {
		for _, item := range n.Content {
			parts = append(parts, canonical(item))
		}
	}
	return fmt.Sprintf("%q%q", n.Value, parts)
}
