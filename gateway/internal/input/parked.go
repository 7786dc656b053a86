package input

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/drain"
	"github.com/mcpgateway/mcp-gateway/internal/share"
)

// parkedCalls keeps held calls between a client's rounds. Each round has a new id, which works once.
type parkedCalls struct {
	places *share.Resource

	mu   sync.Mutex
	byID map[string]parkedCall
}

type parkedCall struct {
	call   *HeldCall
	expiry *time.Timer
}

// park returns the call's new id, or "" if its caller's share is in use.
func (ps *parkedCalls) park(h *HeldCall, timeout time.Duration) string {
	if !ps.places.TryTake(h.caller, 1) {
		return ""
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	id := rand.Text()
	expiry := time.AfterFunc(timeout, func() {
		if ps.take(id) != nil {
			h.abandon(errAbandoned)
		}
	})
	ps.byID[id] = parkedCall{h, expiry}
	return id
}

// take returns nil if no call is parked under the id.
func (ps *parkedCalls) take(id string) *HeldCall {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	parked, ok := ps.byID[id]
	if ok {
		parked.expiry.Stop()
		delete(ps.byID, id)
		ps.places.Release(parked.call.caller, 1)
	}
	return parked.call
}

func (ps *parkedCalls) abandonAll() {
	ps.mu.Lock()
	ids := slices.Collect(maps.Keys(ps.byID))
	ps.mu.Unlock()
	for _, id := range ids {
		if h := ps.take(id); h != nil {
			h.abandon(drain.ErrShutdown)
		}
	}
}
