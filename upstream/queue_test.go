package upstream

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
)

// errStillWaiting stands for the result of an acquire that has not returned.
var errStillWaiting = errors.New("still waiting")

// fullQueue returns a queue whose only slot is taken.
func fullQueue(t *testing.T, maxQueued int, timeout time.Duration) *callQueue {
	t.Helper()
	q := newCallQueue(config.Pool{MaxInFlight: 1, MaxQueued: maxQueued, QueueTimeout: timeout})
	expectAcquire(t, startAcquire(t.Context(), q), nil)
	return q
}

// startAcquire returns once the acquire has ended or is queued.
func startAcquire(ctx context.Context, q *callQueue) <-chan error {
	result := make(chan error, 1)
	go func() { result <- q.acquire(ctx, "ann", nil) }()
	synctest.Wait()
	return result
}

func expectAcquire(t *testing.T, result <-chan error, want error) {
	t.Helper()
	synctest.Wait()
	got := errStillWaiting
	select {
	case got = <-result:
	default:
	}
	if !errors.Is(got, want) {
		t.Fatalf("acquire: %v, want %v", got, want)
	}
}

type queueUsage struct{ inFlight, queued int }

func expectUsage(t *testing.T, q *callQueue, want queueUsage) {
	t.Helper()
	var got queueUsage
	got.inFlight, got.queued = q.usage()
	if got != want {
		t.Fatalf("usage: %+v, want %+v", got, want)
	}
}

func TestQueuedCallsGetSlotsInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fullQueue(t, 2, time.Minute)
		first := startAcquire(t.Context(), q)
		second := startAcquire(t.Context(), q)
		expectUsage(t, q, queueUsage{inFlight: 1, queued: 2})

		q.release("ann")
		expectAcquire(t, first, nil)
		expectAcquire(t, second, errStillWaiting)
		q.release("ann")
		expectAcquire(t, second, nil)
		q.release("ann")
		expectUsage(t, q, queueUsage{})
	})
}

func TestACallIsRefusedAtOnceWhenTheQueueIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fullQueue(t, 1, time.Minute)
		startAcquire(t.Context(), q)
		expectAcquire(t, startAcquire(t.Context(), q), errQueueFull)
		expectUsage(t, q, queueUsage{inFlight: 1, queued: 1})
	})
}

func TestAZeroQueueTimeoutTurnsQueueingOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fullQueue(t, 10, 0)
		expectAcquire(t, startAcquire(t.Context(), q), errQueueFull)
	})
}

func TestAQueuedCallGivesUpAtTheQueueTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fullQueue(t, 1, 10*time.Second)
		waiter := startAcquire(t.Context(), q)
		time.Sleep(9 * time.Second)
		expectAcquire(t, waiter, errStillWaiting)
		time.Sleep(time.Second)
		expectAcquire(t, waiter, errQueueTimeout)
		expectUsage(t, q, queueUsage{inFlight: 1})
	})
}

func TestACancelledCallLeavesTheQueueWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fullQueue(t, 2, time.Minute)
		ctx, cancel := context.WithCancelCause(t.Context())
		cancelled := startAcquire(ctx, q)
		next := startAcquire(t.Context(), q)

		cancel(errTimeout)
		expectAcquire(t, cancelled, errTimeout)
		q.release("ann")
		expectAcquire(t, next, nil)
		expectUsage(t, q, queueUsage{inFlight: 1})
	})
}

func TestASlotHandedToACallThatIsLeavingIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			q := fullQueue(t, 1, time.Minute)
			ctx, cancel := context.WithCancel(t.Context())
			waiter := startAcquire(ctx, q)
			cancel()
			q.release("ann")
			if err := <-waiter; err == nil {
				q.release("ann")
			}
			expectUsage(t, q, queueUsage{})
		}
	})
}

func TestAResumedCallExceedsTheLimitAndTheQueueWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fullQueue(t, 1, time.Minute)
		waiter := startAcquire(t.Context(), q)
		q.forceAcquire("ann")
		expectUsage(t, q, queueUsage{inFlight: 2, queued: 1})

		q.release("ann")
		expectAcquire(t, waiter, errStillWaiting)
		q.release("ann")
		expectAcquire(t, waiter, nil)
		expectUsage(t, q, queueUsage{inFlight: 1})
	})
}
