// Package drain counts the calls that a shutdown waits for. It does not know what a call is.
package drain

import (
	"errors"
	"sync"
)

// ErrShutdown is why the calls that outlast a shutdown are cancelled.
var ErrShutdown = errors.New("the gateway is shutting down")

// Tracker counts the calls that began before the drain did. Its zero value is ready for use.
type Tracker struct {
	mu       sync.Mutex
	inFlight int
	finished chan struct{} // nil until the drain starts
}

// Begin reports whether the call is counted. If so, End must follow.
func (t *Tracker) Begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished != nil {
		return false
	}
	t.inFlight++
	return true
}

// Extend counts one more on behalf of a call that is still counted. End must follow.
func (t *Tracker) Extend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight++
}

// End stops counting a call.
func (t *Tracker) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	if t.inFlight == 0 && t.finished != nil {
		close(t.finished)
	}
}

// Start starts the drain, and returns a channel that is closed when the last counted call has ended.
func (t *Tracker) Start() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished == nil {
		t.finished = make(chan struct{})
		if t.inFlight == 0 {
			close(t.finished)
		}
	}
	return t.finished
}

// Draining reports whether the drain has started.
func (t *Tracker) Draining() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.finished != nil
}
