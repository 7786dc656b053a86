package snapshot

import (
	"context"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/task"
)

// Change says whose lists may have changed.
type Change struct {
	Everyone bool
	// Users holds the ids of the callers whose own upstreams have changed.
	Users map[string]bool
}

// announcer runs the OnPublish callbacks on a goroutine of their own. Changes that come meanwhile are merged.
type announcer struct {
	wake task.Signal

	mu        sync.Mutex
	pending   Change
	callbacks []func(Change)
}

func newAnnouncer() *announcer { return &announcer{wake: task.NewSignal()} }

func (a *announcer) add(callback func(Change)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.callbacks = append(a.callbacks, callback)
}

func (a *announcer) noteEveryone() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending.Everyone = true
	a.wake.Raise()
}

func (a *announcer) noteUser(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pending.Users == nil {
		a.pending.Users = map[string]bool{}
	}
	a.pending.Users[id] = true
	a.wake.Raise()
}

func (a *announcer) run(ctx context.Context) {
	for {
		select {
		case <-a.wake:
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		change := a.pending
		a.pending = Change{}
		a.mu.Unlock()
		a.call(change)
		task.Sleep(ctx, RebuildPause)
	}
}

func (a *announcer) call(change Change) {
	a.mu.Lock()
	callbacks := a.callbacks
	a.mu.Unlock()
	for _, callback := range callbacks {
		callback(change)
	}
}
