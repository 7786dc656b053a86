// Package tally counts what each caller has lately asked of this process.
package tally

import (
	"slices"
	"sync"
	"time"
)

// SlidingWindow counts requests over the last minute, by what is asked for and by caller.
type SlidingWindow struct {
	mu     sync.Mutex
	recent map[[2]string][]time.Time
}

// Take counts a request if it is within perMinute, and otherwise returns how long until one would be.
func (r *SlidingWindow) Take(what, caller string, perMinute int) (wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recent == nil {
		r.recent = map[[2]string][]time.Time{}
	}
	key := [2]string{what, caller}
	recent := slices.DeleteFunc(r.recent[key], func(t time.Time) bool { return time.Since(t) >= time.Minute })
	if len(recent) >= perMinute {
		wait = max(time.Minute-time.Since(recent[0]), time.Millisecond)
	} else {
		recent = append(recent, time.Now())
	}
	r.recent[key] = recent
	return wait
}

// Sweep forgets callers who have been quiet for a minute.
func (r *SlidingWindow) Sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, recent := range r.recent {
		if time.Since(recent[len(recent)-1]) >= time.Minute {
			delete(r.recent, key)
		}
	}
}
