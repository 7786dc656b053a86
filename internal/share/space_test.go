package share

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func newSpace(limit int) *Space { return NewSpace(func() int { return limit }) }

// claimNow returns a complete claim, or nil if it would have had to wait.
func claimNow(s *Space, caller string, direction Direction, bytes int) *Claim {
	c := s.NewClaim(caller, direction)
	if c.Grow(context.Background(), Need{Bytes: bytes, KeepWaiting: func(time.Time) bool { return false }}) != nil {
		c.Release()
		return nil
	}
	c.Complete()
	return c
}

// fill has the caller "heavy" claim messages until one would have to wait.
func fill(s *Space, direction Direction, bytes int) (claims []*Claim) {
	for c := claimNow(s, "heavy", direction, bytes); c != nil; c = claimNow(s, "heavy", direction, bytes) {
		claims = append(claims, c)
	}
	return claims
}

// watch starts a client's transfer whose eviction releases the claim.
func watch(s *Space, c *Claim, size int) *Transfer {
	t := s.NewTransfer(c.caller, Client, func() { go c.Release() })
	t.Start(size)
	return t
}

// timeToClaim returns how long a reply waits for its room.
func timeToClaim(t *testing.T, s *Space, caller string, bytes int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	started := time.Now()
	c := s.NewClaim(caller, Reply)
	defer c.Release()
	err := c.Grow(ctx, Need{Bytes: bytes})
	return time.Since(started), err
}

func TestALoneCallerFillsTheSpaceAndANewcomerStillHasRoom(t *testing.T) {
	s := newSpace(100 * mib)
	if got := len(fill(s, Reply, 10*mib)); got != 10 {
		t.Errorf("the lone caller got %d messages, want 9 and the overdraft", got)
	}
	if claimNow(s, "newcomer", Reply, mib) == nil {
		t.Error("the newcomer had to wait")
	}
}

func TestHeldRequestsLeaveRoomForRepliesAndForOthersRequests(t *testing.T) {
	s := newSpace(100 * mib)
	if got := len(fill(s, Request, 10*mib)); got != 9 {
		t.Errorf("the heavy caller got %d requests, want 9 and no overdraft", got)
	}
	if claimNow(s, "heavy", Reply, 30*mib) == nil {
		t.Error("the reply to a request that fills the space had to wait")
	}
	if claimNow(s, "other", Request, 30*mib) == nil {
		t.Error("another caller's request, larger than the reserve, had to wait")
	}
}

func TestBodiesThatGrowSideBySideAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, size = 32, 10
		s := newSpace(limit)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var running sync.WaitGroup
		for i := range 64 {
			running.Go(func() {
				c := s.NewClaim(fmt.Sprint("caller ", i%16), Reply)
				defer c.Release()
				for range size {
					if err := c.Grow(ctx, Need{Bytes: 1, OpenEnded: true}); err != nil {
						t.Errorf("body %d: %v", i, err)
						return
					}
					if used, _ := s.Usage(); used > limit+size {
						t.Errorf("%d are used, which is more than the limit and one message", used)
					}
					time.Sleep(time.Millisecond)
				}
				c.Complete()
				time.Sleep(time.Second)
			})
		}
		started := time.Now()
		running.Wait()
		if took := time.Since(started); took > 40*time.Second {
			t.Errorf("they took %v, so half-read bodies kept complete ones from being written side by side", took)
		}
		if used, waiting := s.Usage(); used != 0 || waiting != 0 {
			t.Errorf("afterwards %d are used and %d wait", used, waiting)
		}
	})
}

func TestEvictionTakesFromTheHeaviestAndOnlyWhatIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpace(100 * mib)
		light := watch(s, claimNow(s, "light", Reply, 10*mib), 10*mib)
		time.Sleep(time.Second)
		var heavy []*Transfer
		for _, c := range fill(s, Reply, 10*mib) {
			heavy = append(heavy, watch(s, c, 10*mib))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute) // with nobody waiting, nobody is evicted

		if took, err := timeToClaim(t, s, "newcomer", 15*mib); err != nil || took > 0 {
			t.Errorf("the newcomer waited %v: %v", took, err)
		}
		evicted := 0
		for _, transfer := range heavy {
			if transfer.Stop() {
				evicted++
			}
		}
		if light.Stop() || evicted != 2 {
			t.Errorf("light was evicted: %v; heavy lost %d, want 2", light.Stop(), evicted)
		}
	})
}

func TestAStalledReplyYieldsOnlyToALighterCallersReply(t *testing.T) {
	for name, test := range map[string]struct {
		waiter    string
		direction Direction
		evicted   bool
	}{
		"a heavier caller's reply":   {"heavy", Reply, false},
		"a lighter caller's request": {"newcomer", Request, false},
		"a lighter caller's reply":   {"newcomer", Reply, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSpace(100 * mib)
			claimNow(s, "light", Reply, mib)
			stalled := s.NewTransfer("light", Upstream, func() {})
			stalled.Start(mib)
			fill(s, Reply, 10*mib)
			claimNow(s, "other", Request, 50*mib) // the other overdraft
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_ = s.NewClaim(test.waiter, test.direction).Grow(ctx, Need{Bytes: 50 * mib})
			if got := stalled.Stop(); got != test.evicted {
				t.Errorf("for %s, evicted is %v", name, got)
			}
		})
	}
}

func TestHowSlowAPeerMayBeWhileAnotherWaits(t *testing.T) {
	for name, test := range map[string]struct {
		callers int // who hold ten messages between them
		rate    int
		evicted time.Duration // by when, or 0 for never
	}{
		"a heavy caller who is stalled": {callers: 1, evicted: 1100 * time.Millisecond},
		"a heavy caller who trickles":   {callers: 1, rate: 200 << 10, evicted: 2 * time.Second},
		"a heavy caller who keeps up":   {callers: 1, rate: 2 * mib},
		"equals who are stalled":        {callers: 10, evicted: 10100 * time.Millisecond},
		"equals on slow links":          {callers: 10, rate: 200 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSpace(99 * mib)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				for i := range 10 {
					transfer := watch(s, claimNow(s, fmt.Sprint(i%test.callers), Reply, 9*mib+mib/2), 9*mib)
					transfer.Advance(4 * mib) // as socket buffers take at once
					go func() {
						for {
							select {
							case <-ctx.Done():
								return
							case <-time.After(100 * time.Millisecond):
								transfer.Advance(test.rate / 10)
							}
						}
					}()
				}
				claimNow(s, "busy", Reply, 30*mib) // takes the overdraft, if it is still free
				took, err := timeToClaim(t, s, "newcomer", 20*mib)
				if test.evicted == 0 && !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("one was evicted after %v", took)
				}
				if test.evicted > 0 && (took > test.evicted || took < test.evicted/2) {
					t.Errorf("the newcomer waited %v, want about %v", took, test.evicted)
				}
			})
		})
	}
}

func TestOvercommittingIsForLightCallersAndIsBounded(t *testing.T) {
	s := newSpace(100)
	fill(s, Reply, 10)
	if s.NewClaim("heavy", Reply).Overcommit(5) {
		t.Error("the heavy caller got more")
	}
	if !s.NewClaim("light", Reply).Overcommit(20) {
		t.Error("a light caller was refused")
	}
	if s.NewClaim("another", Reply).Overcommit(20) {
		t.Error("the space went more than a quarter past its limit")
	}
}
