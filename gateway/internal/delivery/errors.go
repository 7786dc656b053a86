package delivery

import (
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// The codes that 2026-07-28 reserves for itself.
const firstReservedCode, lastReservedCode = -32099, -32020

// error gives an error the code that the client's era has for it.
func (t translator) error(content Content) error {
	body := content.Body
	code, whole := body.Get("code").Whole()
	// An SDK drops such a message, and its caller would wait for ever.
	if !whole || !body.Get("message").IsString() {
		return Unusable(t.from, fmt.Sprintf("its error lacks a code or a message: %.500s", body.Raw()))
	}
	uri := body.Get("data").Get("uri")
	aboutTarget := content.Method == string(mcp.MethodResourcesRead) && uri.Is(t.from.UpstreamName)
	if aboutTarget {
		uri.ReplaceText(t.from.PublicName)
	}
	switch {
	case t.to.Modern && code == mcp.RESOURCE_NOT_FOUND:
		body.Set("code", wire.Int(mcp.INVALID_PARAMS))
	case !t.to.Modern && content.Reply.Modern && code == mcp.INVALID_PARAMS && aboutTarget:
		body.Set("code", wire.Int(mcp.RESOURCE_NOT_FOUND))
	case t.to.Modern && wouldMislead(code, content.Reply):
		original := wire.Trusted([]byte("{}"))
		original.Set("originalCode", wire.Int(code))
		if data := body.Get("data"); data.Exists() {
			original.Set("originalData", data.Raw())
		}
		body.Set("data", original.Raw())
		body.Set("code", wire.Int(mcp.INTERNAL_ERROR))
	}
	return nil
}

// wouldMislead reports whether a modern client would read a meaning into an upstream's code that it does not have.
// A client takes a header mismatch or a wrong version for a request that did not run, and sends it again.
func wouldMislead(code int64, reply relay.Reply) bool {
	switch {
	case code == mcp.URL_ELICITATION_REQUIRED:
		return false // the client is asked to open the pages instead
	case !reply.Modern:
		return code >= firstReservedCode && code <= lastReservedCode
	}
	// The real ones come with status 400, before the request runs.
	return (code == mcp.HEADER_MISMATCH || code == mcp.UNSUPPORTED_PROTOCOL_VERSION) && !reply.BadRequest
}
