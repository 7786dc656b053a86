// Package task gives goroutines an owner that stops them and waits for them.
package task

import (
	"context"
	"sync"
	"time"
)

// Group is a set of goroutines that end together.
type Group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	mu     sync.Mutex // orders Go before Stop's wait
	wg     sync.WaitGroup
}

// NewGroup returns a running group.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	return g
}

// Context is done once the group is cancelled.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs f, unless the group is cancelled, and reports whether it did.
func (g *Group) Go(f func(ctx context.Context)) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.wg.Go(func() { f(g.ctx) })
	return true
}

// Cancel tells the goroutines to end. The first cause is kept.
func (g *Group) Cancel(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel(cause)
}

// Stop cancels the group and waits for it. None of its goroutines may call it.
func (g *Group) Stop(cause error) {
	g.Cancel(cause)
	g.wg.Wait()
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	return !Await(ctx, nil, d) && ctx.Err() == nil
}

// Await reports whether done yields before d has passed and before ctx ends.
func Await(ctx context.Context, done <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-timer.C:
	}
	return false
}

// AwaitClosed reports whether done is closed before ctx ends. If it already is, ctx is not looked at.
func AwaitClosed(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Signal wakes one goroutine. Signals that pile up count as one.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Clear takes back a Raise that nobody has seen.
func (s Signal) Clear() {
	select {
	case <-s:
	default:
	}
}
