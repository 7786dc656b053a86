package config

import (
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/config/internal/clientfile"
)

// clientFile prepares the translation of an MCP client's file. Its mistakes and warnings go to r.
func (r *reader) clientFile(dialect clientfile.Dialect, root *yaml.Node) *clientfile.File {
	schema := clientfile.Schema{
		Config: reflect.TypeFor[Config](),
		Server: reflect.TypeFor[Server](),
		OAuth:  reflect.TypeFor[OAuth](),
	}
	source := clientfile.Source{Name: r.name, Dir: r.dir, Dialect: dialect, Root: root}
	return clientfile.New(source, schema, clientReader{r})
}

// clientReader is a reader in the form that package clientfile asks for.
type clientReader struct{ r *reader }

func (c clientReader) Entries(n *yaml.Node, at []string) map[string]*yaml.Node {
	return c.r.entries(n, at)
}
func (c clientReader) Line(at []string) int                         { return c.r.places[keyPath(at).id()].line }
func (c clientReader) Fail(at []string, format string, args ...any) { c.r.fail(at, format, args...) }
func (c clientReader) Warn(at []string, text string)                { c.r.warn(at, text) }
