package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// target is what a request is for.
type target struct {
	server *server
	// shown is the client's name, URI or task id for it, and own the upstream's.
	shown, own string
	// tool is the upstream's name of the tool, for a call of one or for its task.
	tool     string
	kind     relay.Kind
	entry    *catalog.Entry // of a tool or a prompt
	readOnly bool
}

func (t target) serverName() string {
	if t.server == nil {
		return ""
	}
	return t.server.name
}

// subject returns the member of a request that names its target, and the kind of thing that it names.
func subject(m *wire.Message) (wire.Value, relay.Kind) {
	switch method := mcp.MCPMethod(m.Method); {
	case method == mcp.MethodToolsCall:
		return m.Params.Get("name"), relay.Tools
	case method == mcp.MethodPromptsGet:
		return m.Params.Get("name"), relay.Prompts
	case isTaskMethod(method):
		return m.Params.Get("taskId"), relay.Tools
	case method != mcp.MethodCompletionComplete:
		return m.Params.Get("uri"), relay.Resources
	case m.Params.Get("ref").Get("type").Is("ref/prompt"):
		return m.Params.Get("ref").Get("name"), relay.Prompts
	case m.Params.Get("ref").Get("type").Is("ref/resource"):
		return m.Params.Get("ref").Get("uri"), relay.Resources
	}
	return wire.Value{}, relay.Resources
}

// route finds the target. Just after start, one that is not known yet is waited for.
func (x *exchange) route(kind relay.Kind, shown string) (target, error) {
	if isTaskMethod(mcp.MCPMethod(x.message.Method)) {
		x.refresh()
		return x.openTask(shown)
	}
	var t target
	var found bool
	err := x.awaitLists(func() bool {
		t, found = x.lookUp(kind, shown)
		return found && (x.g.isReady() || !x.contested(t))
	})
	if err == nil && !found {
		err = cmp.Or(x.missingClaim(kind, shown), x.notFound(kind, shown))
	}
	return t, err
}

// missingClaim explains a target that is hidden only because the caller's token left a claim out. Otherwise it returns nil.
func (x *exchange) missingClaim(kind relay.Kind, shown string) error {
	if x.access == nil || x.caller.Missing == (identity.Missing{}) {
		return nil
	}
	unruled := *x
	unruled.access = x.policy.Widest(cmp.Or(x.view, defaultView))
	t, found := unruled.lookUp(kind, shown)
	if !found {
		return nil
	}
	_, err := x.access.Allows(t.server.name, kind, t.own, argumentsOf(t, x.message.Params))
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.MissingClaim {
		return failure
	}
	return nil
}

// awaitLists refreshes the snapshot until enough says so, or until the lists that are worth waiting for are in.
func (x *exchange) awaitLists(enough func() bool) error {
	const recheck = 10 * time.Millisecond
	for {
		// Asked first, so that the snapshot is at least as new as the answer.
		complete := x.g.isReady()
		if x.refresh(); enough() || (complete && !x.awaitsOwnLists()) {
			return nil
		}
		if x.out.KeepAlive(); !task.Await(x.ctx, x.replaced, recheck) && x.ctx.Err() != nil {
			return context.Cause(x.ctx)
		}
	}
}

// contested reports whether an upstream that has not been heard from could still win a target's name.
func (x *exchange) contested(t target) bool {
	for _, source := range x.sources {
		if _, settled := x.upstreams[source.Name].Lists(); (!settled || source.Lists == nil) && source.Server.Enabled &&
			source.Name != t.server.name && catalog.CouldName(source.Server, x.cfg.Naming, t.shown) {
			return true
		}
	}
	return false
}

// lookUp finds only what the caller sees: what is hidden is not there.
func (x *exchange) lookUp(kind relay.Kind, shown string) (target, bool) {
	if kind == relay.Resources {
		name, own, found := x.catalog.Resolve(shown, x.access)
		if !found {
			return target{}, false
		}
		return target{server: x.upstream(name), kind: kind, shown: shown, own: own, readOnly: true}, true
	}
	e := x.catalog.Find(kind, shown)
	if e == nil || !e.VisibleTo(x.access, kind) {
		return target{}, false
	}
	t := target{server: x.upstream(e.Server), kind: kind, shown: shown, own: e.Own, entry: e, readOnly: true}
	if kind == relay.Tools {
		t.tool, t.readOnly = e.Own, e.ReadOnly
	}
	return t, true
}

func (x *exchange) notFound(kind relay.Kind, shown string) error {
	switch kind {
	case relay.Tools:
		return wire.Errorf(mcp.INVALID_PARAMS, "Unknown tool: %.200s", shown)
	case relay.Prompts:
		return wire.Errorf(mcp.INVALID_PARAMS, "Unknown prompt: %.200s", shown)
	default:
	}
	err := wire.Errorf(mcp.RESOURCE_NOT_FOUND, "Resource not found: %.200s", shown)
	if err.Data = wire.Encode(mcp.SubscribeParams{URI: shown}); x.modern || x.message.Method == string(mcp.MethodCompletionComplete) {
		err.Code = mcp.INVALID_PARAMS
	}
	return err
}

// checkHeaderParams holds a tool's Mcp-Param- headers to its arguments.
func (x *exchange) checkHeaderParams(bindings []mcp.ParamHeaderBinding) error {
	for _, binding := range bindings {
		argument := x.message.Params.Get("arguments")
		for _, step := range binding.Path {
			if name, ambiguous := argument.Ambiguous(step); ambiguous {
				return wire.Errorf(mcp.INVALID_PARAMS, "%v", wire.AmbiguityError(name))
			}
			argument = argument.Get(step)
		}
	}
	if !x.modern || len(bindings) == 0 || x.outer != nil {
		return nil
	}
	var repeated error
	lookUp := func(name string) (string, bool) {
		values := x.r.Header[http.CanonicalHeaderKey(name)]
		if len(values) == 0 {
			return "", false
		}
		if len(values) > 1 {
			repeated = mcp.HeaderMismatchError{Header: name, Reason: "it appears twice"}
		}
		return values[0], true
	}
	err := mcp.ValidateParamHeadersWithBindings(lookUp, bindings, x.message.Params.Raw())
	if err == nil {
		err = repeated
	}
	if err != nil {
		return wire.Errorf(mcp.HEADER_MISMATCH, "%v", err)
	}
	return nil
}
