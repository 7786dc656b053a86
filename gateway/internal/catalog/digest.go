package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// ToolDigests change with a tool's definition, and with whether it has approval: always.
type ToolDigests struct {
	// ByName holds each tool's, under the upstream's name for it.
	ByName map[string]string
	// All is of them all together, in whatever order they were listed.
	All string
}

// ToolDigests returns false if the upstream's tools are not known.
func (c *Catalog) ToolDigests(server string) (ToolDigests, bool) {
	s := c.Section(server)
	if s == nil || s.lists == nil {
		return ToolDigests{}, false
	}
	return s.byKind[relay.Tools].toolDigests(), true
}

func (l *list) digestTools() ToolDigests {
	byName := map[string]string{}
	for _, e := range l.items {
		sum := wire.Trusted(e.modern).Digest()
		byName[e.UpstreamName] = hex.EncodeToString(sum[:]) + "/" + strconv.FormatBool(e.AlwaysGated)
	}
	all := sha256.Sum256(wire.Encode(byName)) // which sorts the names
	return ToolDigests{ByName: byName, All: hex.EncodeToString(all[:])}
}

// Parameters returns the names of the arguments that a tool declares.
func (e *Entry) Parameters() []string {
	var names []string
	for property := range wire.Trusted(e.modern).Get("inputSchema").Get("properties").Children() {
		names = append(names, property.Key())
	}
	return names
}
