package gateway

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var errCancelled = errors.New("the client cancelled the request")

// runningCalls lets an old client cancel its calls by their ids.
type runningCalls struct {
	mu    sync.Mutex
	calls map[runningKey]*runningCall
}

type runningKey struct{ session, id string }

// runningCall is one call's context.
type runningCall struct {
	task.Scope
	key runningKey
}

// track must be followed by finish.
func (r *runningCalls) track(parent context.Context, session string, id wire.Value) *runningCall {
	call := &runningCall{key: runningKey{session, id.AsKey()}}
	call.Init(parent, nil, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[runningKey]*runningCall{}
	}
	r.calls[call.key] = call
	return call
}

func (r *runningCalls) finish(call *runningCall) {
	call.Cancel(nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	// A careless client may have used the id again.
	if r.calls[call.key] == call {
		delete(r.calls, call.key)
	}
}

func (r *runningCalls) cancel(session, id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if call := r.calls[runningKey{session, id}]; call != nil {
		call.Cancel(errCancelled)
	}
}

func (r *runningCalls) cancelAll(session string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, call := range r.calls {
		if key.session == session {
			call.Cancel(errCancelled)
		}
	}
}
