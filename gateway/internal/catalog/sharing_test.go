package catalog

import "github.com/mcpgateway/mcp-gateway/internal/relay"

type viewer struct{}

func (*viewer) Role() string                         { return "" }
func (*viewer) Sees(string, relay.Kind, string) bool { return true }
func (*viewer) Reaches(string) bool                  { return true }
func (*viewer) Shadows(string) bool                  { return false }
