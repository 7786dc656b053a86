// Package views shapes the list that a client is sent: the catalog's items, or the
// gateway's own tools in their place or beside them. It does not know how those tools are run.
package views

import (
	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// Default is the view that shapes /mcp.
const Default = "default"

// The gateway's own tools.
const (
	SearchTools      = "search_tools"
	CallTool         = "call_tool"
	CallReadOnlyTool = "call_read_only_tool"
	ListResources    = "list_resources"
	ReadResource     = "read_resource"
	ListPrompts      = "list_prompts"
	GetPrompt        = "get_prompt"
)

// Their definitions.
const (
	readOnlyHint   = `"annotations":{"readOnlyHint":true}`
	innerCallInput = `"inputSchema":{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object"}},"required":["name"]}`
	listInput      = `"inputSchema":{"type":"object","properties":{"query":{"type":"string","description":"Only those that have this text"},"offset":{"type":"integer"}}}`

	searchTools = `{"name":"search_tools","description":"Find tools by keywords. There are many more than are listed here.",` +
		`"inputSchema":{"type":"object","properties":{"query":{"type":"string"},"limit":{"type":"integer"}},"required":["query"]},` + readOnlyHint + `},` +
		`{"name":"call_read_only_tool","description":"Call a found tool that has readOnlyHint.",` + innerCallInput + `,` + readOnlyHint + `},` +
		`{"name":"call_tool","description":"Call any found tool.",` + innerCallInput + `}`
	utilityTools = `{"name":"list_resources","description":"List the resources, and the templates for URIs of more.",` + listInput + `,` + readOnlyHint + `},` +
		`{"name":"read_resource","description":"Read a resource.","inputSchema":{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"]},` + readOnlyHint + `},` +
		`{"name":"list_prompts","description":"List the prompts, with their arguments.",` + listInput + `,` + readOnlyHint + `},` +
		`{"name":"get_prompt","description":"Get a prompt, filled in with arguments that are strings.",` + innerCallInput + `,` + readOnlyHint + `}`
)

// HasBuiltin reports whether a tool's name is one of the gateway's own in this view.
func HasBuiltin(view *config.View, name string) bool {
	if view.Search && (name == SearchTools || name == CallTool || name == CallReadOnlyTool) {
		return true
	}
	return view.UtilityTools && relay.IsUtilityTool(name)
}

// Form returns the form in which a client is shown the items of a kind.
func Form(access *auth.Access, kind relay.Kind, modern bool) catalog.Form {
	return catalog.Form{Modern: modern, Portable: kind == relay.Tools && access.View().Schemas == "portable"}
}

// List returns the definitions that a client is sent, with commas between them.
func List(c *catalog.Catalog, access *auth.Access, kind relay.Kind, modern bool) [][]byte {
	view := access.View()
	pieces := [][]byte{[]byte(searchTools)}
	if kind != relay.Tools || !view.Search {
		pieces = c.Listing(kind, access).Encoded(Form(access, kind, modern))
	}
	switch {
	case kind != relay.Tools || !view.UtilityTools:
		return pieces
	case len(pieces) == 0:
		return [][]byte{[]byte(utilityTools)}
	}
	return append([][]byte{[]byte(utilityTools + ",")}, pieces...)
}

// Shown is all that a client's lists are made from.
type Shown struct {
	Catalog *catalog.Catalog
	Access  *auth.Access
}

// Changed reports whether the result of List has. A search view's list of tools never changes with the catalog.
func Changed(comparer *catalog.Comparer, before, after Shown, kind relay.Kind) bool {
	if kind == relay.Tools {
		was, now := before.Access.View(), after.Access.View()
		if was.Search != now.Search || was.UtilityTools != now.UtilityTools ||
			Form(before.Access, kind, true) != Form(after.Access, kind, true) {
			return true
		}
		if now.Search {
			return false
		}
	}
	return comparer.Differ(before.Catalog.Listing(kind, before.Access), after.Catalog.Listing(kind, after.Access))
}
