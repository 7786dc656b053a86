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

// gate bounds an upstream's calls in flight, with a bounded queue in front.
type gate struct {
	limits config.Pool

	mu       sync.Mutex
	inFlight int
	queue    []chan struct{}
}

func newGate(limits config.Pool) *gate { return &gate{limits: limits} }

// enter takes a place, which leave gives back.
func (g *gate) enter(ctx context.Context) error {
	g.mu.Lock()
	switch {
	case g.inFlight < g.limits.MaxInFlight:
		g.inFlight++
		g.mu.Unlock()
		return nil
	case len(g.queue) >= g.limits.MaxQueued || g.limits.QueueTimeout == 0:
		g.mu.Unlock()
		return errQueueFull
	}
	admitted := make(chan struct{})
	g.queue = append(g.queue, admitted)
	g.mu.Unlock()

	if task.Await(ctx, admitted, g.limits.QueueTimeout) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	at := slices.Index(g.queue, admitted)
	if at < 0 {
		return nil // admitted in the same moment
	}
	if g.queue = slices.Delete(g.queue, at, at+1); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errQueueTimeout
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queue) == 0 || g.inFlight > g.limits.MaxInFlight {
		g.inFlight--
		return
	}
	close(g.queue[0])
	g.queue = g.queue[1:]
}

// reenter takes a place whether or not one is free, for a call that the upstream is already running.
func (g *gate) reenter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight++
}

func (g *gate) use() (inFlight, queued int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.inFlight, len(g.queue)
}
