package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/task"
)

var (
	errQueueFull    = errors.New("all of pool.max_in_flight and pool.max_queued are in use")
	errQueueTimeout = errors.New("no place came free within pool.queue_timeout")
)

// callQueue bounds an upstream's calls in flight, with a bounded queue in front.
type callQueue struct {
	limits config.Pool

	mu       sync.Mutex
	inFlight int
	waiters  []chan struct{}
}

func newCallQueue(limits config.Pool) *callQueue { return &callQueue{limits: limits} }

// acquire takes a place, which leave gives back.
func (g *callQueue) acquire(ctx context.Context) error {
	g.mu.Lock()
	switch {
	case g.inFlight < g.limits.MaxInFlight:
		g.inFlight++
		g.mu.Unlock()
		return nil
	case len(g.waiters) >= g.limits.MaxQueued || g.limits.QueueTimeout == 0:
		g.mu.Unlock()
		return errQueueFull
	}
	admitted := make(chan struct{})
	g.waiters = append(g.waiters, admitted)
	g.mu.Unlock()

	if task.Await(ctx, admitted, g.limits.QueueTimeout) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	at := slices.Index(g.waiters, admitted)
	if at < 0 {
		return nil // admitted in the same moment
	}
	if g.waiters = slices.Delete(g.waiters, at, at+1); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errQueueTimeout
}

func (g *callQueue) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiters) == 0 || g.inFlight > g.limits.MaxInFlight {
		g.inFlight--
		return
	}
	close(g.waiters[0])
	g.waiters = g.waiters[1:]
}

// forceAcquire takes a place whether or not one is free, for a call that the upstream is already running.
func (g *callQueue) forceAcquire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight++
}

func (g *callQueue) usage() (inFlight, queued int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.inFlight, len(g.waiters)
}
