package upstream

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/share"
)

var (
	errQueueFull    = errors.New("the user's share of pool.max_in_flight and pool.max_queued is in use")
	errQueueTimeout = errors.New("no place came free within pool.queue_timeout")
)

func isQueueFailure(err error) bool {
	return errors.Is(err, errQueueFull) || errors.Is(err, errQueueTimeout)
}

// callQueue limits an upstream's calls in flight, and shares them between callers. Callers are named by ShareKey.
type callQueue struct {
	slots *share.Resource
	queue share.Queue
}

func newCallQueue(limits config.Pool) *callQueue {
	q := &callQueue{slots: share.NewResource(func() int { return limits.MaxInFlight })}
	if limits.QueueTimeout > 0 {
		q.queue = share.Queue{Length: limits.MaxQueued, Timeout: limits.QueueTimeout}
	}
	return q
}

// acquire takes a slot, and waits in the queue if it must. The caller gives the slot back with release.
func (q *callQueue) acquire(ctx context.Context, caller string, checker share.Checker) error {
	queue := q.queue
	queue.Checker = checker
	err := q.slots.Take(ctx, caller, 1, queue)
	switch {
	case errors.Is(err, share.ErrQueueFull):
		return errQueueFull
	case errors.Is(err, share.ErrQueueTimeout):
		return errQueueTimeout
	}
	return err
}

func (q *callQueue) release(caller string) { q.slots.Release(caller, 1) }

// forceAcquire takes a slot even over the limit, for a call that the upstream is already running.
func (q *callQueue) forceAcquire(caller string) { q.slots.Force(caller, 1) }

func (q *callQueue) usage() (inFlight, queued int) { return q.slots.Usage() }

// turn lets a session's calls through one at a time, and takes their callers in rotation.
type turn struct{ place *share.Resource }

func newTurn() *turn { return &turn{share.NewResource(func() int { return 1 })} }

// take reports whether the caller has the turn. With a timeout of 0, only ctx ends the wait.
// The wait needs no bound of its own, since each waiting call has a slot or is running already.
func (t *turn) take(ctx context.Context, caller string, timeout time.Duration) bool {
	return t.place.Take(ctx, caller, 1, share.Queue{Length: math.MaxInt, Timeout: timeout}) == nil
}

// await is take for a call that has not been sent, which checker can withdraw.
func (t *turn) await(ctx context.Context, caller string, checker share.Checker) error {
	return t.place.Take(ctx, caller, 1, share.Queue{Length: math.MaxInt, Checker: checker})
}

func (t *turn) release(caller string) { t.place.Release(caller, 1) }
