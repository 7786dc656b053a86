package gateway

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file is the tools that a view can have of the gateway's own: search, and those
// that stand for resources and prompts. Whatever they reach goes down the one call path.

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

	defaultFound, maxFound = 5, 50
	maxQuery               = 2000
	listPage               = 200
)

func formOf(access *auth.Access, kind relay.Kind, modern bool) catalog.Form {
	return catalog.Form{Modern: modern, Portable: kind == relay.Tools && access.View().Schemas == "portable"}
}

// listed returns the definitions that a client is sent, with commas between them.
func listed(c *catalog.Catalog, access *auth.Access, kind relay.Kind, modern bool) [][]byte {
	view := access.View()
	pieces := [][]byte{[]byte(searchTools)}
	if kind != relay.Tools || !view.Search {
		pieces = c.Listing(kind, access.Role(), access).Encoded(formOf(access, kind, modern))
	}
	switch {
	case kind != relay.Tools || !view.UtilityTools:
		return pieces
	case len(pieces) == 0 || len(pieces[0]) == 0:
		return [][]byte{[]byte(utilityTools)}
	}
	return append([][]byte{[]byte(utilityTools + ",")}, pieces...)
}

// callTool serves tools/call.
func (x *exchange) callTool() answer {
	if !x.access.View().Search && !x.access.View().UtilityTools {
		return x.call()
	}
	view, params := x.access.View(), x.message.Params
	name, arguments := params.Get("name").Text(), params.Get("arguments")
	searches := view.Search && (name == "search_tools" || name == "call_tool" || name == "call_read_only_tool")
	if !searches && (!view.UtilityTools || !relay.IsUtilityTool(name)) {
		return x.call()
	}
	if member, ambiguous := arguments.Ambiguous("name", "arguments", "uri"); ambiguous {
		return badParams("in the arguments, %v", wire.AmbiguityError(member))
	}
	x.builtin = name
	switch name {
	case "search_tools":
		return x.search(arguments)
	case "list_resources":
		return x.listAsTool(arguments, relay.Resources, relay.Templates)
	case "list_prompts":
		return x.listAsTool(arguments, relay.Prompts)
	case "read_resource":
		return x.callInner(mcp.MethodResourcesRead, "uri")
	case "get_prompt":
		return x.callInner(mcp.MethodPromptsGet, "name")
	}
	return x.callInner(mcp.MethodToolsCall, "name")
}

func (x *exchange) toolText(text []byte) answer {
	return result(x.complete(mcp.NewToolResultText(string(text))).Raw())
}

// toolError is a mistake that the model can put right.
func (x *exchange) toolError(text string) answer {
	return answer{result: [][]byte{x.complete(mcp.NewToolResultError(text)).Raw()}, outcome: outcomeToolError}
}

func (x *exchange) search(arguments wire.Value) answer {
	query, limit := strings.TrimSpace(arguments.Get("query").Text()), int64(defaultFound)
	if n, ok := arguments.Get("limit").Whole(); ok && n > 0 {
		limit = min(n, maxFound)
	}
	if query == "" || len(query) > maxQuery {
		return x.toolError("query must be a few words for what you want to do.")
	}
	if err := x.awaitLists(func() bool { return false }); err != nil {
		return x.fail(err)
	}
	x.refreshLists()
	found := x.catalog.Listing(relay.Tools, x.access.Role(), x.access).Search(query, int(limit))
	if len(found) == 0 {
		return x.toolText([]byte(`{"tools":[],"hint":"No tool has these words. Try others, or the name of a service."}`))
	}
	return x.toolText(slices.Concat([]byte(`{"tools":[`), bytes.Join(catalog.Pieces(found, formOf(x.access, relay.Tools, x.modern)), nil), []byte("]}")))
}

// listAsTool gives a page of what the lists of these kinds would.
func (x *exchange) listAsTool(arguments wire.Value, kinds ...relay.Kind) answer {
	if err := x.awaitLists(func() bool { return false }); err != nil {
		return x.fail(err)
	}
	query := bytes.ToLower([]byte(arguments.Get("query").Text()))
	offset, _ := arguments.Get("offset").Whole()
	body, matches := wire.Trusted([]byte("{}")), int64(0)
	for _, kind := range kinds {
		list := body.Set(kind.Member(), []byte("[]"))
		for _, e := range x.catalog.Listing(kind, x.access.Role(), x.access).Entries() {
			if definition := e.Encoded(catalog.Form{Modern: true}); len(query) == 0 || bytes.Contains(bytes.ToLower(definition), query) {
				if matches++; matches > offset && matches <= offset+listPage {
					list.Append(definition)
				}
			}
		}
	}
	if matches > offset+listPage {
		body.Set("nextOffset", wire.Int(offset+listPage))
	}
	return x.toolText(body.Raw())
}

// callInner makes the request that the arguments describe the exchange's own. key names its target.
func (x *exchange) callInner(method mcp.MCPMethod, key string) answer {
	root := wire.Trusted(x.message.Root.Copy())
	params := root.Get("params")
	outer := wire.Trusted(params.Get("arguments").Copy())
	inner := outer.Get("arguments")
	// Models often write an object that has no schema as a string.
	if inner.IsString() {
		if parsed, err := wire.Parse([]byte(inner.Text()), wire.Strict, x.cfg.Limits.JSONDepth); err == nil {
			inner = parsed
		}
	}
	if !outer.Get(key).IsString() || (inner.Exists() && !inner.IsObject() && !inner.IsNull()) {
		return x.toolError(x.builtin + " needs " + key + ", a string. Its arguments, if any, must be an object.")
	}
	for member := range outer.Children() {
		// Otherwise the call would run without what the model meant as its arguments.
		if name := member.Key(); name != key && name != "arguments" {
			return x.toolError(fmt.Sprintf("%s does not take %.100q; a tool's or a prompt's own arguments go inside \"arguments\". Nothing ran.", x.builtin, name))
		}
	}
	params.Delete("name", "arguments")
	if params.Set(key, outer.Get(key).Raw()); inner.IsObject() && key == "name" {
		params.Set("arguments", inner.Raw())
	}
	root.Get("method").ReplaceText(string(method))
	x.outer, x.message = x.message, wire.NewMessage(root.Raw())
	a := x.call()
	if method == mcp.MethodToolsCall || a.forwarded {
		return a
	}
	return x.asToolResult(a)
}

// asToolResult words the answer to a read or a prompt as a tool's.
func (x *exchange) asToolResult(a answer) answer {
	switch {
	case a.err != nil && (a.err.Code == mcp.INVALID_PARAMS || a.err.Code == mcp.RESOURCE_NOT_FOUND):
		return x.toolError(a.err.Message)
	case a.relayed == nil:
		return a
	}
	if code, _ := a.relayed.Error.Get("code").Int(); code == mcp.URL_ELICITATION_REQUIRED {
		return a
	}
	defer a.release()
	if a.relayed.Error.Exists() {
		return x.toolError(a.relayed.Error.Get("message").Text())
	}
	body := x.complete(struct{}{})
	content := body.Set("content", []byte("[]"))
	for item := range a.relayed.Result.Get("contents").Children() {
		content.Append(blockOf(item, ""))
	}
	for message := range a.relayed.Result.Get("messages").Children() {
		switch block, role := message.Get("content"), message.Get("role").Text()+": "; {
		case block.Get("type").Is("text"):
			content.Append(blockOf(block, role))
		case block.Get("type").Is("resource"):
			content.Append(blockOf(block.Get("resource"), role))
		case block.IsObject():
			content.Append(block.Raw())
		}
	}
	x.shortenTexts(content)
	return result(body.Raw())
}

// blockOf returns a resource's contents as the kind of block that most clients show.
func blockOf(item wire.Value, lead string) []byte {
	media := item.Get("mimeType").Text()
	switch {
	case item.Get("text").IsString():
		return wire.Encode(mcp.NewTextContent(lead + item.Get("text").Text()))
	case strings.HasPrefix(media, "image/"):
		return wire.Encode(mcp.NewImageContent(item.Get("blob").Text(), media))
	}
	return slices.Concat([]byte(`{"type":"resource","resource":`), item.Raw(), []byte("}"))
}
