package gateway

import (
	"fmt"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file makes an upstream's response the client's: its URIs, and its era. Nothing else is touched.

func (x *exchange) deliver(reply relay.Reply) answer {
	if code, _ := reply.Error.Get("code").Whole(); code == mcp.URL_ELICITATION_REQUIRED {
		if a := x.requireVisits(reply.Error); a != nil {
			reply.Release()
			return *a
		}
	}
	if reply.Error.Exists() {
		// An SDK drops such a message, and its caller would wait for ever.
		if _, whole := reply.Error.Get("code").Whole(); !whole || !reply.Error.Get("message").IsString() {
			defer reply.Release()
			return x.fail(x.unusable(fmt.Sprintf("its error lacks a code or a message: %.500s", reply.Error.Raw())))
		}
		return answer{status: x.statusOf(x.translateError(reply)), relayed: reply.Message, outcome: outcomeProtocolError}
	}
	if err := x.translateResult(reply); err != nil {
		reply.Release()
		return x.fail(err)
	}
	a := answer{relayed: reply.Message, outcome: outcomeOK}
	if reply.Result.Get("isError").IsTrue() {
		a.outcome = outcomeToolError
	}
	return a
}

// translateError returns the error's code, as the client's era has it.
func (x *exchange) translateError(reply relay.Reply) int {
	code, uri := reply.Error.Get("code"), reply.Error.Get("data").Get("uri")
	aboutTarget := x.message.Method == string(mcp.MethodResourcesRead) && uri.Is(x.target.own)
	if aboutTarget {
		uri.ReplaceText(x.target.shown)
	}
	n, _ := code.Whole()
	switch {
	case x.modern && n == mcp.RESOURCE_NOT_FOUND:
		n = mcp.INVALID_PARAMS
	case !x.modern && reply.Modern && n == mcp.INVALID_PARAMS && aboutTarget:
		n = mcp.RESOURCE_NOT_FOUND
	case x.modern && wouldMislead(n, reply):
		original := wire.Trusted([]byte("{}"))
		original.Set("originalCode", wire.Int(n))
		if data := reply.Error.Get("data"); data.Exists() {
			original.Set("originalData", data.Raw())
		}
		reply.Error.Set("data", original.Raw())
		n = mcp.INTERNAL_ERROR
	default:
		return int(n)
	}
	code.Replace(wire.Int(n))
	return int(n)
}

// The codes that 2026-07-28 reserves for itself.
const firstReservedCode, lastReservedCode = -32099, -32020

// wouldMislead reports whether a modern client would read a meaning into an upstream's code that it does not have.
// A client takes a header mismatch or a wrong version for a request that did not run, and sends it again.
func wouldMislead(code int64, reply relay.Reply) bool {
	if !reply.Modern {
		return code >= firstReservedCode && code <= lastReservedCode
	}
	// The real ones come with status 400, before the request runs.
	return (code == mcp.HEADER_MISMATCH || code == mcp.UNSUPPORTED_PROTOCOL_VERSION) && !reply.BadRequest
}

func (x *exchange) translateResult(reply relay.Reply) error {
	body, method := reply.Result, mcp.MCPMethod(x.message.Method)
	kind := body.Get("resultType")
	switch {
	case !body.IsObject():
		return x.unusable("its result is not an object")
	case reply.Modern && kind.Is("task") && method == mcp.MethodToolsCall && x.takesTasks():
		return x.sealTask(body)
	case reply.Modern && kind.IsString() && !kind.Is(string(mcp.ResultTypeComplete)) && (!x.modern || kind.Is("task") || wantsInput(reply)):
		return x.unusable(fmt.Sprintf("the client cannot take a result of type %.50q", kind.Text()))
	case x.modern && (!reply.Modern || !kind.IsString()):
		body.Set("resultType", []byte(`"complete"`))
	case !x.modern && reply.Modern:
		body.Delete("resultType", "ttlMs", "cacheScope")
		relay.DeleteMeta(body, mcp.MetaKeyServerInfo)
	}

	switch {
	case method == mcp.MethodToolsCall:
		x.translateToolResult(body)
	case method == mcp.MethodPromptsGet:
		for message := range body.Get("messages").Children() {
			x.exposeBlock(message.Get("content"))
		}
	case method == mcp.MethodResourcesRead:
		x.translateContents(body)
	case isTaskMethod(method):
		return x.translateTask(body, x.target.shown)
	}
	return nil
}

func (x *exchange) unusable(why string) error {
	return fault.New(fault.BadResponse, "The server %s sent a reply that cannot be used: %s. The request may have taken effect.", x.target.server.name, why)
}

func (x *exchange) translateToolResult(body wire.Value) {
	x.catalog.URIs(x.target.server.name).ExposeApp(body)
	if x.target.server.cfg.Trust != "full" {
		relay.DeleteMeta(body, errorKey) // or it could speak as the gateway
	}
	content := body.Get("content")
	// The old protocol's structuredContent is always an object.
	if structured := body.Get("structuredContent"); !x.modern && structured.Exists() && !structured.IsObject() {
		if content.Len() == 0 && !structured.IsNull() {
			content = body.Set("content", wire.Encode([]mcp.TextContent{mcp.NewTextContent(string(structured.Raw()))}))
		}
		body.Delete("structuredContent")
	}
	for block := range content.Children() {
		x.exposeBlock(block)
	}
	x.shortenTexts(content)
}

func (x *exchange) shortenTexts(content wire.Value) {
	if limit := x.target.server.cfg.MaxResultChars; limit > 0 {
		for block := range content.Children() {
			shorten(block.Get("text"), limit)
			shorten(block.Get("resource").Get("text"), limit)
		}
	}
}

func (x *exchange) exposeBlock(block wire.Value) {
	uri := block.Get("resource").Get("uri")
	if kind := block.Get("type"); kind.Is("resource_link") {
		uri = block.Get("uri")
	} else if !kind.Is("resource") {
		return
	}
	x.catalog.URIs(x.target.server.name).ExposeLink(uri)
}

func (x *exchange) translateContents(body wire.Value) {
	uris := x.catalog.URIs(x.target.server.name)
	for item := range body.Get("contents").Children() {
		if uri := item.Get("uri"); uri.Is(x.target.own) {
			uri.ReplaceText(x.target.shown)
		} else if uri.IsString() {
			uri.ReplaceText(uris.Expose(uri.Text()))
		}
	}
	if !x.modern {
		return
	}
	if ms, whole := body.Get("ttlMs").Whole(); !whole || ms < 0 {
		body.Set("ttlMs", []byte("0"))
	}
	if x.cfg.Auth.Enabled() || !body.Get("cacheScope").Is(string(mcp.CacheScopePublic)) {
		body.Set("cacheScope", wire.String(string(mcp.CacheScopePrivate)))
	}
}

// shorten cuts a text that is over the limit to its first 40% and its last 60%, where errors and totals tend to be.
func shorten(v wire.Value, limit int) {
	if len(v.Raw()) <= limit {
		return
	}
	text := v.Text()
	length := utf8.RuneCountInString(text)
	if length <= limit {
		return
	}
	keep := limit * 2 / 5
	var headEnd, n int
	tailStart := len(text)
	for offset := range text {
		if n == keep {
			headEnd = offset
		}
		if n == length-(limit-keep) {
			tailStart = offset
			break
		}
		n++
	}
	v.ReplaceText(fmt.Sprintf("%s\n\n[… %d of %d characters truncated by the gateway …]\n\n%s", text[:headEnd], length-limit, length, text[tailStart:]))
}
