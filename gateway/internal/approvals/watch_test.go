package approvals

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/store"
)

// countedStore counts the reads of requests.
type countedStore struct {
	store.Store
	reads atomic.Int64
}

func (s *countedStore) Get(bucket store.Bucket, key string) ([]byte, error) {
	s.reads.Add(1)
	return s.Store.Get(bucket, key)
}

func (s *countedStore) GetMany(bucket store.Bucket, keys []string) ([][]byte, error) {
	s.reads.Add(1)
	return s.Store.GetMany(bucket, keys)
}

func TestADecisionWakesOnlyItsOwnWaiters(t *testing.T) {
	onFakeTime(t, func(t *testing.T, f *fixture) {
		otherReplica := NewStore(f.Store.db, f.Store.sealer)
		db := &countedStore{Store: f.Store.db}
		f.Store.db = db
		const requests, waitersEach = 50, 10
		var made []*Request
		var tickets atomic.Int64
		for i := range requests {
			call := f.call("a")
			call.Caller = identity.New(identity.APIKey, strconv.Itoa(i))
			r, err := f.Request(call, f.terms)
			if err != nil {
				t.Fatal(err)
			}
			made = append(made, r)
			for range waitersEach {
				go func() {
					if ticket, _, _ := f.wait(r, time.Hour); ticket != nil {
						tickets.Add(1)
					}
				}()
			}
		}
		time.Sleep(pollInterval / 2)

		type cost struct{ reads, tickets int64 }
		expect := func(what string, want cost, act func()) {
			t.Helper()
			db.reads.Store(0)
			tickets.Store(0)
			act()
			synctest.Wait()
			if got := (cost{db.reads.Load(), tickets.Load()}); got != want {
				t.Errorf("%s: %+v, want %+v", what, got, want)
			}
		}
		expect("ten quiet seconds", cost{reads: 40}, func() { time.Sleep(10 * time.Second) })
		expect("a decision here", cost{1 + waitersEach, waitersEach}, func() { _, _ = f.Store.approve(made[0].ID, Decision{}) })
		expect("a decision on another replica", cost{1 + waitersEach, waitersEach}, func() {
			_, _ = otherReplica.approve(made[1].ID, Decision{})
			time.Sleep(pollInterval)
		})
	})
}
