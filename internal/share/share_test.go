package share_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/share"
)

func resourceOf(limit int) *share.Resource { return share.NewResource(func() int { return limit }) }

func takeAll(r *share.Resource, caller string) (taken int) {
	for r.TryTake(caller, 1) {
		taken++
	}
	return taken
}

func TestEachHeavyCallerLeavesSomeForTheNext(t *testing.T) {
	for limit, want := range map[int][]int{
		1:    {1, 0},
		3:    {3, 0},
		4:    {3, 1, 0},
		256:  {231, 13, 6, 3, 2, 1, 0},
		1000: {900, 50, 25, 13, 6, 3, 2, 1, 0},
	} {
		r := resourceOf(limit)
		var got []int
		for i := range want {
			got = append(got, takeAll(r, fmt.Sprint("caller", i)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("of %d, callers took %v, want %v", limit, got, want)
		}
	}
	if got := takeAll(resourceOf(256), share.Sole); got != 256 {
		t.Errorf("the sole caller took %d of 256", got)
	}
	if !resourceOf(100).TryTake("ann", 100) {
		t.Error("one request for all of a free resource was refused")
	}
}

// waiters records how each wait ends, in order.
type waiters struct {
	resource *share.Resource
	queue    share.Queue
	mu       sync.Mutex
	ended    []string
}

func (w *waiters) join(ctx context.Context, caller string, n int) {
	go func() {
		err := w.resource.Take(ctx, caller, n, w.queue)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ended = append(w.ended, fmt.Sprint(caller, " ", err))
	}()
	synctest.Wait()
}

func (w *waiters) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.ended, want) {
		t.Fatalf("the waits that ended are %q, want %q", w.ended, want)
	}
	w.ended = nil
}

func TestTheQueueTakesCallersInTurnAndRefusesTheOneWithMostInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &waiters{resource: resourceOf(1), queue: share.Queue{Length: 4, Timeout: time.Minute}}
		takeAll(w.resource, "loop")
		for range 5 {
			w.join(t.Context(), "loop", 1)
		}
		w.expect(t, "loop the queue is full")
		w.join(t.Context(), "ann", 1)
		w.expect(t, "loop the queue is full")

		holder := "loop"
		for _, next := range []string{"loop", "ann", "loop"} {
			w.resource.Release(holder, 1)
			w.expect(t, next+" <nil>")
			holder = next
		}
		time.Sleep(time.Minute)
		w.expect(t, "loop the wait in the queue timed out")
	})
}

func TestASmallRequestPassesALargeOneButAHeavyCallerDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &waiters{resource: resourceOf(100), queue: share.Queue{Length: 10}}
		w.resource.Force("loop", 70)
		ctx, cancel := context.WithCancel(t.Context())
		w.join(ctx, "ann", 40)
		w.join(t.Context(), "loop", 5)
		w.join(t.Context(), "bob", 5)
		w.expect(t, "bob <nil>")
		cancel()
		synctest.Wait()
		slices.Sort(w.ended)
		w.expect(t, "ann context canceled", "loop <nil>")
	})
}

func TestNoMoreThanTheLimitIsEverHeldAndAllIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 20
		r := resourceOf(limit)
		var held, served atomic.Int64
		var callers sync.WaitGroup
		for i := range 40 {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			callers.Go(func() {
				for range 50 {
					caller, n := fmt.Sprint("caller", i%7), 1+random.IntN(6)
					err := r.Take(t.Context(), caller, n, share.Queue{Length: 16, Timeout: 8 * time.Millisecond})
					if errors.Is(err, share.ErrQueueFull) || errors.Is(err, share.ErrQueueTimeout) {
						time.Sleep(time.Millisecond)
						continue
					}
					served.Add(1)
					if now := held.Add(int64(n)); now > limit {
						t.Errorf("%d are held", now)
					}
					time.Sleep(time.Duration(random.IntN(4)) * time.Millisecond)
					held.Add(int64(-n))
					r.Release(caller, n)
				}
			})
		}
		callers.Wait()
		if used, waiting := r.Usage(); used != 0 || waiting != 0 || served.Load() == 0 {
			t.Errorf("%d are held and %d wait at the end, after %d were served", used, waiting, served.Load())
		}
	})
}

func TestEvictionTakesFromTheHeaviestCaller(t *testing.T) {
	// An item is named for its caller's initial, which is a capital while the item is in use.
	idle := func(item string) bool { return item[0] >= 'a' }
	for _, test := range []struct {
		items        []string // oldest first
		caller, want string
	}{
		{[]string{"a1", "b1", "b2"}, "c", "b1"},
		{[]string{"a1", "B1", "b2"}, "c", "b2"},
		{[]string{"a1", "B1", "B2"}, "c", "B1"},
		{[]string{"a1", "b1", "b2"}, "b", "b1"},
		{[]string{"a1", "B1", "B2"}, "b", ""},
		{[]string{"a1", "B1", "B2"}, "a", "a1"},
		{[]string{"B1", "a1", "d1"}, "c", "a1"},
		{[]string{"A1", "B1"}, "c", ""},
	} {
		var holdings share.Holdings[string]
		for _, item := range test.items {
			holdings.Add(string(item[0]|' '), item)
		}
		if got, _ := holdings.Victim(test.caller, idle); got != test.want {
			t.Errorf("of %v, %s gets the place of %q, want %q", test.items, test.caller, got, test.want)
		}
	}

	var holdings share.Holdings[string]
	for _, item := range []string{"a1", "a2", "a3"} {
		holdings.Add("a", item)
	}
	holdings.Touch("a1")
	holdings.Remove("a2")
	if got, _ := holdings.Victim("b", idle); got != "a3" {
		t.Errorf("the least recently used is %q, want a3", got)
	}
}
