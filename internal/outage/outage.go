// Package outage decides when a failure that may last, or come and go, is worth a log line.
// It does not know what has failed, and logs nothing itself.
package outage

import (
	"slices"
	"sync"
	"time"
)

const (
	// settleTime is how long something that has failed twice in a row must work before it counts as recovered.
	settleTime = 30 * time.Second
	// maxCauses bounds the lines of one outage.
	maxCauses = 5
)

// Tracker follows one thing that can fail. Its zero value has seen no failure.
type Tracker struct {
	mu sync.Mutex
	// causes have been logged since the last recovery was.
	causes                []string
	failedAt, recoveredAt time.Time
	relapsed              bool
}

// Failed notes a failure, and reports whether to log it: once for each cause in an outage.
func (t *Tracker) Failed(cause string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failedAt = time.Now()
	if len(t.causes) == 0 {
		t.relapsed = time.Since(t.recoveredAt) < settleTime
	}
	if len(t.causes) == maxCauses || slices.Contains(t.causes, cause) {
		return false
	}
	t.causes = append(t.causes, cause)
	return true
}

// Worked notes a success, and reports whether to log that the outage is over.
// After a relapse that takes a while, so call it for every success.
func (t *Tracker) Worked() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.causes) == 0 || (t.relapsed && time.Since(t.failedAt) < settleTime) {
		return false
	}
	t.causes = nil
	t.recoveredAt = time.Now()
	return true
}
