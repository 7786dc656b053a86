package gateway

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var errCancelled = errors.New("the client cancelled the request")

// runningCalls lets an old client cancel its calls by their ids.
type runningCalls struct {
	mu    sync.Mutex
	calls map[runningKey]*context.CancelCauseFunc
}

type runningKey struct{ session, id string }

// track returns the call's context, and a function to call when the call is over.
func (r *runningCalls) track(parent context.Context, session string, id wire.Value) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	key := runningKey{session, id.AsKey()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[runningKey]*context.CancelCauseFunc{}
	}
	r.calls[key] = &cancel
	return ctx, func() {
		cancel(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		// A careless client may have used the id again.
		if r.calls[key] == &cancel {
			delete(r.calls, key)
		}
	}
}

func (r *runningCalls) cancel(session, id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cancel := r.calls[runningKey{session, id}]; cancel != nil {
		(*cancel)(errCancelled)
	}
}

func (r *runningCalls) cancelAll(session string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, cancel := range r.calls {
		if key.session == session {
			(*cancel)(errCancelled)
		}
	}
}
