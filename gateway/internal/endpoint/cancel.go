package endpoint

import (
	"context"
	"sync"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/client"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// cancelRegistry lets a legacy client cancel its calls by their ids.
type cancelRegistry struct {
	mu    sync.Mutex
	calls map[callKey]*cancellable
}

type callKey struct{ session, id string }

// cancellable is one call's context.
type cancellable struct {
	task.Scope
	key callKey
}

// add must be followed by remove.
func (r *cancelRegistry) add(parent context.Context, session string, id wire.Value) *cancellable {
	c := &cancellable{key: callKey{session, id.AsKey()}}
	c.Init(parent, nil, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[callKey]*cancellable{}
	}
	r.calls[c.key] = c
	return c
}

func (r *cancelRegistry) remove(c *cancellable) {
	c.Cancel(nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	// A careless client may have used the id again.
	if r.calls[c.key] == c {
		delete(r.calls, c.key)
	}
}

func (r *cancelRegistry) cancel(session, id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.calls[callKey{session, id}]; c != nil {
		c.Cancel(client.ErrCancelled)
	}
}

func (r *cancelRegistry) cancelSession(session string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, c := range r.calls {
		if key.session == session {
			c.Cancel(client.ErrCancelled)
		}
	}
}
