package gateway

import (
	"sync"
	"sync/atomic"
	"time"
)

// work counts the calls that a drain waits for: those that began before it did.
type work struct {
	// unrecorded counts the requests, whenever they began, whose outcome is not recorded yet.
	unrecorded atomic.Int64

	mu       sync.Mutex
	count    int
	finished chan struct{} // nil until the drain
}

// begin reports whether the call is counted. If so, end must follow.
func (w *work) begin() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished != nil {
		return false
	}
	w.count++
	return true
}

// extend counts one more on behalf of a call that is still counted.
func (w *work) extend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count++
}

func (w *work) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count--; w.count == 0 && w.finished != nil {
		close(w.finished)
	}
}

func (w *work) drain() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished == nil {
		if w.finished = make(chan struct{}); w.count == 0 {
			close(w.finished)
		}
	}
	return w.finished
}

func (w *work) draining() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.finished != nil
}

// awaitAll waits for those outcomes, but no longer than limit.
func (w *work) awaitAll(limit time.Duration) {
	for deadline := time.Now().Add(limit); w.unrecorded.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}
