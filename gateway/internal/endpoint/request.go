package endpoint

import (
	"encoding/hex"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// request is a call's incoming or outgoing message.
type request struct {
	*wire.Message
	digest string
}

// argumentsDigest is computed once.
func (r *request) argumentsDigest() string {
	if r.digest == "" {
		r.digest = digestArguments(r.Message)
	}
	return r.digest
}

// arguments returns the request's as an object. None are the same as {}.
func arguments(m *wire.Message) wire.Value {
	if given := m.Params.Get("arguments"); given.IsObject() {
		return given
	}
	return wire.Trusted([]byte("{}"))
}

// digestArguments is equal for arguments that differ only in key order and spacing.
func digestArguments(m *wire.Message) string {
	digest := arguments(m).Digest()
	return hex.EncodeToString(digest[:])
}

// argumentsFor returns the arguments that rules see. A read has none, whatever the client adds.
func argumentsFor(kind relay.Kind, m *wire.Message) wire.Value {
	if kind == relay.Resources {
		return wire.Value{}
	}
	return m.Params.Get("arguments")
}

// runsSomething tells a tool call, a prompt or a read from a request that only refers to one.
func runsSomething(method string) bool { return mcp.MethodRequiresNameHeader(mcp.MCPMethod(method)) }
