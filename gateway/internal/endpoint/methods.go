package endpoint

import (
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// eras is a set of protocol eras.
type eras uint8

const (
	legacyEra eras = 1 << iota
	modernEra
	bothEras = legacyEra | modernEra
)

// methodEntry says which clients may send a request, and what serves it.
type methodEntry struct {
	eras  eras
	serve func(*exchange) answer
}

// lookUpMethod is the table of every request that the gateway takes. It returns a zero entry for any other.
func lookUpMethod(name string) methodEntry {
	switch mcp.MCPMethod(name) {
	case mcp.MethodToolsCall:
		return methodEntry{bothEras, callTool}
	case mcp.MethodPromptsGet, mcp.MethodResourcesRead, mcp.MethodCompletionComplete:
		return methodEntry{bothEras, callUpstream}
	case mcp.MethodToolsList, mcp.MethodPromptsList, mcp.MethodResourcesList, mcp.MethodResourcesTemplatesList:
		return methodEntry{bothEras, list}

	case mcp.MethodInitialize:
		return methodEntry{legacyEra, initialize}
	case mcp.MethodPing:
		return methodEntry{legacyEra, ping}
	case mcp.MethodSetLogLevel:
		return methodEntry{legacyEra, setLogLevel}
	case mcp.MethodResourcesSubscribe:
		return methodEntry{legacyEra, subscribe}
	case mcp.MethodResourcesUnsubscribe:
		return methodEntry{legacyEra, unsubscribe}

	case mcp.MethodServerDiscover:
		return methodEntry{modernEra, discover}
	case mcp.MethodSubscriptionsListen:
		return methodEntry{modernEra, listenModern}
	case mcp.MethodTasksGet, relay.MethodTasksUpdate, mcp.MethodTasksCancel:
		return methodEntry{modernEra, callUpstream}
	}
	return methodEntry{}
}

// dispatch admits the message, and has it served.
func (x *exchange) dispatch() answer {
	if err := x.admit(); err != nil {
		return x.fail(err)
	}
	switch {
	case x.message.IsResponse():
		return takeResponse(x)
	case !x.message.IsRequest():
		return takeNotification(x)
	}
	era := legacyEra
	if x.client.Modern {
		era = modernEra
	}
	entry := lookUpMethod(x.message.Method)
	if entry.eras&era == 0 {
		return x.fail(wire.Errorf(mcp.METHOD_NOT_FOUND, "Method not found: %.100s", x.message.Method))
	}
	return entry.serve(x)
}

func ping(*exchange) answer { return emptyResult() }
