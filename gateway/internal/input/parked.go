package input

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/drain"
)

// parkedCalls keeps held calls between a client's rounds. Each round has a new id, which works once.
type parkedCalls struct {
	mu   sync.Mutex
	byID map[string]parkedCall
}

type parkedCall struct {
	call   *HeldCall
	expiry *time.Timer
}

// park returns the call's new id, or "" if limit calls are parked already.
func (ps *parkedCalls) park(h *HeldCall, timeout time.Duration, limit int) string {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(ps.byID) >= limit {
		return ""
	}
	if ps.byID == nil {
		ps.byID = map[string]parkedCall{}
	}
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
	}
	return parked.call
}

func (ps *parkedCalls) abandonAll() {
	ps.mu.Lock()
	all := ps.byID
	ps.byID = nil
	ps.mu.Unlock()
	for _, parked := range all {
		parked.expiry.Stop()
		parked.call.abandon(drain.ErrShutdown)
	}
}
