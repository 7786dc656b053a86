package endpoint

import (
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/sessions"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// handshakeWait is how long after start a handshake waits for the upstreams'
// instructions. It is short, because clients time handshakes strictly.
const handshakeWait = 750 * time.Millisecond

// Every kind of item is declared whether or not an upstream has any, since such an upstream may come up at any time.
const serverCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`

var serverInfo = sync.OnceValue(func() []byte { return wire.Encode(implementation()) })

func implementation() mcp.Implementation {
	return mcp.Implementation{Name: version.Name, Title: "MCP Gateway", Version: version.String()}
}

func initialize(x *exchange) answer {
	if x.batched {
		return badRequest(mcp.INVALID_REQUEST, "initialize cannot be part of a batch")
	}
	params := x.message.Params
	agreed := mcp.NegotiateLegacyVersion(params.Get("protocolVersion").Text())
	token := sessions.Start(x.client.Generation.Sealer, x.client.Caller.ID(), agreed,
		params.Get("capabilities"), params.Get("clientInfo"))
	x.w.Header().Set(mcp.HeaderSessionID, token)
	return result(handshakeResult(x, mcp.InitializeResult{ProtocolVersion: agreed, ServerInfo: implementation()}).Raw())
}

func discover(x *exchange) answer {
	body := handshakeResult(x, mcp.DiscoverResult{SupportedVersions: mcp.ValidProtocolVersions})
	addCacheHints(body, x.client.Config())
	return result(body.Raw())
}

// handshakeResult adds what both eras' handshakes say.
func handshakeResult(x *exchange, base any) wire.Value {
	x.h.Snapshots.AwaitReady(x.ctx, handshakeWait)
	x.refresh()
	body := x.ownResult(base)
	capabilities := body.Set("capabilities", []byte(serverCapabilities))
	for _, name := range []string{relay.ExtensionApps, relay.ExtensionTasks} {
		if settings := x.snapshot.Catalog.Extension(name); settings != nil && (x.client.Modern || name != relay.ExtensionTasks) {
			capabilities.Object("extensions").Set(name, settings)
		}
	}
	instructions := x.snapshot.Catalog.Instructions(x.snapshot.Config.Naming, x.client.Access)
	if missing := x.client.Caller.Missing.Groups; missing != "" && x.snapshot.Config.Rules != nil {
		instructions = "If tools are missing, tell the user that the gateway's operator must put this right: " +
			missing + ".\n\n" + instructions
	}
	if instructions != "" {
		body.Set("instructions", wire.String(instructions))
	}
	return body
}
