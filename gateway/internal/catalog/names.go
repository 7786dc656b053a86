package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
)

// Clients and their users remember these names, so the rules here must never change.

// sanitise replaces the characters that some client or model provider refuses.
func sanitise(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || (r >= '0' && r <= '9') || (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z') {
			return r
		}
		return '_'
	}, name)
}

// setPublicName gives a tool or prompt its prefixed name. The catalog resolves collisions later.
func (s *Section) setPublicName(e *Entry, name string) {
	if s.server.Prefix != "" {
		name = s.server.Prefix + s.naming.Separator + name
	}
	e.Name = sanitise(name)
	if len(e.Name) > s.naming.MaxLength {
		e.Name = withHash(e.Name, e, 0, s.naming.MaxLength)
	}
	e.exact = e.Name == name
}

// hashSuffixLength is how much of a name withHash may replace.
const hashSuffixLength = len("_123abc")

// nameStem is the text with which every name of the upstream starts, even one that is cut or renamed.
func (s *settings) nameStem() string {
	if s.server.Prefix == "" {
		return ""
	}
	stem := sanitise(s.server.Prefix + s.naming.Separator)
	return stem[:max(0, min(len(stem), s.naming.MaxLength-hashSuffixLength))]
}

// withHash ends a name in a hash of the entry's server and own name.
func withHash(name string, e *Entry, salt, maxLength int) string {
	suffix := "_" + shortHash(e.Server, e.UpstreamName, strconv.Itoa(salt))
	return name[:min(len(name), maxLength-len(suffix))] + suffix
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:3])
}

// CouldName reports whether an upstream's prefix lets one of its items have this name.
func CouldName(server config.Server, naming config.Naming, name string) bool {
	return server.Prefix == "" || strings.HasPrefix(name, sanitise(server.Prefix+naming.Separator))
}
