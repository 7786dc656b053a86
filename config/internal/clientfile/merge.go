package clientfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/config/internal/syntax"
	"github.com/mcpgateway/mcp-gateway/config/internal/yamlnode"
	"github.com/mcpgateway/mcp-gateway/internal/visible"
)

// Merger gathers the servers of several files into one config.
type Merger struct {
	servers *yaml.Node
	kept    map[string]keptEntry
}

// keptEntry is where an imported server came from, and its settings before any secret was hidden.
type keptEntry struct {
	file     string
	settings string
}

// NewMerger returns a Merger with no servers.
func NewMerger() *Merger {
	return &Merger{servers: yamlnode.NewSection(0), kept: map[string]keptEntry{}}
}

// Add keeps one of two entries that are the same, and renames the second of two that share only a name.
func (m *Merger) Add(f *File, entry Entry) {
	sortKeys(entry.Node, f.schema.Server)
	name := entry.Name
	settings := canonical(entry.Node)
	for n := 2; m.kept[name] != (keptEntry{}); n++ {
		if m.kept[name].settings == settings {
			f.Warn(entry.At, fmt.Sprintf("is the same as %s from %s, and is kept once", name, m.kept[name].file))
			return
		}
		name = fmt.Sprintf("%s-%d", entry.Name, n)
	}
	if name != entry.Name {
		f.Warn(entry.At, fmt.Sprintf("is named %s here, because %s has a different %s; "+
			"each keeps only its own limits, so remove one if they are one server",
			name, m.kept[entry.Name].file, entry.Name))
	}
	m.kept[name] = keptEntry{f.name, settings}
	key := yamlnode.NewText(name, 0)
	key.HeadComment = visible.Line(fmt.Sprintf("From %s:%d", f.name, entry.Node.Line))
	m.servers.Content = append(m.servers.Content, key, entry.Node)
}

// sortKeys puts an entry's keys in the order of Server's fields.
func sortKeys(entry *yaml.Node, server reflect.Type) {
	var sorted []*yaml.Node
	for key := range syntax.FieldsOf(server) {
		if value := yamlnode.Lookup(entry, key); value != nil {
			sorted = append(sorted, yamlnode.NewText(key, value.Line), value)
		}
	}
	entry.Content = sorted
}

// canonical spells a value in a way that ignores the order of keys, and empty args and env.
func canonical(n *yaml.Node) string {
	var parts []string
	if yamlnode.IsSection(n) {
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

// Render prints the config, with variables in place of literal secrets. The paths are the files that were read.
// It returns the given notes followed by one for each variable to set; the config has them all as comments.
func (m *Merger) Render(paths, notes []string) (config []byte, allNotes []string, err error) {
	notes = slices.Concat(notes, hideSecrets(m.servers, m.kept))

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
	root := yamlnode.NewSection(0)
	yamlnode.Put(root, "mcp_servers", m.servers)
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return nil, nil, fmt.Errorf("cannot write the config: %w", err)
	}
	return out.Bytes(), notes, nil
}
