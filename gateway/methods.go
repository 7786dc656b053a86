package gateway

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/sessions"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// era is a set of protocol eras.
type era uint8

const (
	oldEra era = 1 << iota
	newEra
	bothEras = oldEra | newEra
)

// methods is every request that the gateway takes, and from which clients.
var methods = map[mcp.MCPMethod]era{
	mcp.MethodInitialize: oldEra, mcp.MethodPing: oldEra, mcp.MethodSetLogLevel: oldEra,
	mcp.MethodResourcesSubscribe: oldEra, mcp.MethodResourcesUnsubscribe: oldEra,

	mcp.MethodServerDiscover: newEra, mcp.MethodSubscriptionsListen: newEra,
	mcp.MethodTasksGet: newEra, relay.MethodTasksUpdate: newEra, mcp.MethodTasksCancel: newEra,

	mcp.MethodToolsList: bothEras, mcp.MethodPromptsList: bothEras, mcp.MethodResourcesList: bothEras, mcp.MethodResourcesTemplatesList: bothEras,
	mcp.MethodToolsCall: bothEras, mcp.MethodPromptsGet: bothEras, mcp.MethodResourcesRead: bothEras, mcp.MethodCompletionComplete: bothEras,
}

// greetingWait is how long after start a handshake waits for the upstreams'
// instructions. It is short, because clients time handshakes strictly.
const greetingWait = 750 * time.Millisecond

var serverInfo = sync.OnceValue(func() []byte { return wire.Encode(implementation()) })

func implementation() mcp.Implementation {
	return mcp.Implementation{Name: version.Name, Title: "MCP Gateway", Version: version.String()}
}

func (x *exchange) dispatch() answer {
	method, own := mcp.MCPMethod(x.message.Method), oldEra
	if x.modern {
		own = newEra
	}
	if !x.message.IsRequest() {
		x.notified(method)
		return answer{status: http.StatusAccepted}
	}
	if methods[method]&own == 0 {
		return x.fail(wire.Errorf(mcp.METHOD_NOT_FOUND, "Method not found: %.100s", method))
	}
	for kind := range relay.Kind(relay.Kinds) {
		if method == kind.Method() {
			return x.list(kind)
		}
	}
	switch method {
	case mcp.MethodInitialize:
		return invalid(http.StatusBadRequest, mcp.INVALID_REQUEST, "initialize cannot be part of a batch")
	case mcp.MethodPing:
		return result([]byte("{}"))
	case mcp.MethodServerDiscover:
		return x.discover()
	case mcp.MethodSetLogLevel:
		return x.setLogLevel()
	case mcp.MethodResourcesSubscribe:
		return x.subscribe()
	case mcp.MethodResourcesUnsubscribe:
		return x.unsubscribe()
	case mcp.MethodSubscriptionsListen:
		return x.listenNew()
	case mcp.MethodToolsCall:
		return x.callTool()
	default:
		return x.call()
	}
}

// notified acts on an old client's notification.
func (x *exchange) notified(method mcp.MCPMethod) {
	switch method {
	case mcp.MethodNotificationCancelled:
		if id := x.message.Params.Get("requestId"); id.Exists() && id.SizeHint() < maxForm {
			x.tellAll(news{Cancel: id.AsKey()})
		}
	case mcp.MethodNotificationRootsListChanged:
		x.tellAll(news{RootsChanged: true})
	default:
	}
}

func (x *exchange) setLogLevel() answer {
	level := mcp.LoggingLevel(x.message.Params.Get("level").Text())
	if !isLogLevel(level) {
		return badParams("%.100q is not a log level", level)
	}
	if err := x.g.audience.setLevel(x.session.ID, level, x.cfg.Limits); err != nil {
		return x.fail(err)
	}
	x.remember(func(w *sessions.Wishes) { w.Level = level })
	x.tellAll(news{LogLevel: level})
	return result([]byte("{}"))
}

func (x *exchange) initialize() answer {
	params := x.message.Params
	agreed := mcp.NegotiateLegacyVersion(params.Get("protocolVersion").Text())
	x.w.Header().Set(mcp.HeaderSessionID, sessions.Start(x.sealer, x.caller.ID(), agreed, params.Get("capabilities")))
	return result(x.greet(mcp.InitializeResult{ProtocolVersion: agreed, ServerInfo: implementation()}).Raw())
}

func (x *exchange) discover() answer {
	body := x.greet(mcp.DiscoverResult{SupportedVersions: mcp.ValidProtocolVersions})
	x.hintCaching(body)
	return result(body.Raw())
}

// greet adds what both handshakes say. Every kind of item is declared whether
// or not an upstream has any, since one may come up at any time.
func (x *exchange) greet(greeting any) wire.Value {
	if !x.g.isReady() {
		task.Await(x.ctx, x.g.ready, greetingWait-time.Since(x.g.started))
	}
	x.refresh()
	body := x.complete(greeting)
	capabilities := body.Set("capabilities", []byte(
		`{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`))
	for _, name := range []string{relay.ExtensionApps, relay.ExtensionTasks} {
		if settings := x.catalog.Extension(name); settings != nil && (x.modern || name != relay.ExtensionTasks) {
			capabilities.Object("extensions").Set(name, settings)
		}
	}
	instructions := x.catalog.Instructions(x.cfg.Naming, x.access)
	if missing := x.caller.Missing.Groups; missing != "" && x.cfg.Rules != nil {
		instructions = "If tools are missing, tell the user that the gateway's operator must put this right: " + missing + ".\n\n" + instructions
	}
	if instructions != "" {
		body.Set("instructions", wire.String(instructions))
	}
	return body
}

// hintCaching marks one of the gateway's own results. Its time to live is 0: the
// catalog can change at any moment, and is cheap to ask for again.
func (x *exchange) hintCaching(body wire.Value) {
	scope := mcp.CacheScopePublic
	if x.cfg.Auth.Enabled() {
		scope = mcp.CacheScopePrivate
	}
	body.Set("ttlMs", []byte("0"))
	body.Set("cacheScope", wire.String(string(scope)))
}

// list answers from encoded bytes, as one page: several clients ignore nextCursor.
func (x *exchange) list(kind relay.Kind) answer {
	if x.message.Params.Get("cursor").Text() != "" {
		return badParams("the cursor is not one of this gateway's; its lists have one page")
	}
	if err := x.awaitLists(func() bool { return false }); err != nil {
		return x.fail(err)
	}
	x.refreshLists()
	end := []byte("]}")
	if x.modern {
		rest := x.complete(struct{}{})
		x.hintCaching(rest)
		end = append([]byte("],"), rest.Raw()[1:]...)
	}
	start := []byte(`{"` + kind.Member() + `":[`)
	return result(slices.Concat([][]byte{start}, listed(x.catalog, x.access, kind, x.modern), [][]byte{end})...)
}

// refreshLists has the stale ones fetched again, in the background.
func (x *exchange) refreshLists() {
	for name := range x.upstreams {
		x.upstream(name).Refresh()
	}
}

func (x *exchange) endSession() answer {
	if err := x.g.sessions.End(x.session); err != nil {
		return refused(http.StatusServiceUnavailable, fault.New(fault.Unavailable, "the gateway cannot write its store; retry later").Because(err.Error()))
	}
	x.tellAll(news{Ended: true})
	return answer{status: http.StatusOK}
}
