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

// callQueue limits an upstream's calls in flight. Calls over the limit wait for a slot, in order of arrival.
type callQueue struct {
	limits config.Pool

	mu       sync.Mutex
	inFlight int
	waiters  []chan struct{}
}

func newCallQueue(limits config.Pool) *callQueue { return &callQueue{limits: limits} }

// acquire takes a slot, and waits in the queue if none is free. The caller gives the slot back with release.
func (q *callQueue) acquire(ctx context.Context) error {
	q.mu.Lock()
	switch {
	case q.inFlight < q.limits.MaxInFlight:
		q.inFlight++
		q.mu.Unlock()
		return nil
	case len(q.waiters) >= q.limits.MaxQueued || q.limits.QueueTimeout == 0:
		q.mu.Unlock()
		return errQueueFull
	}
	granted := make(chan struct{})
	q.waiters = append(q.waiters, granted)
	q.mu.Unlock()

	if task.Await(ctx, granted, q.limits.QueueTimeout) {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.waiters, granted)
	if at < 0 {
		return nil // a slot was handed over just as the wait ended
	}
	q.waiters = slices.Delete(q.waiters, at, at+1)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errQueueTimeout
}

// release hands the slot to the first waiter, unless forceAcquire has put the count over the limit.
func (q *callQueue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiters) == 0 || q.inFlight > q.limits.MaxInFlight {
		q.inFlight--
		return
	}
	close(q.waiters[0])
	q.waiters = q.waiters[1:]
}

// forceAcquire takes a slot even over the limit, for a call that the upstream is already running.
func (q *callQueue) forceAcquire() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight++
}

func (q *callQueue) usage() (inFlight, queued int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.inFlight, len(q.waiters)
}
