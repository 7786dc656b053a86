package sessions

import "sync"

// maxEnded is how many ended sessions are remembered at least. Twice as many may be.
const maxEnded = 10_000

// endedSet is the sessions that have ended lately, so that they stay ended while the store cannot say so.
type endedSet struct {
	mu              sync.RWMutex
	recent, earlier map[string]bool
}

func (e *endedSet) add(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.recent == nil || len(e.recent) >= maxEnded {
		e.earlier = e.recent
		e.recent = map[string]bool{}
	}
	e.recent[id] = true
}

func (e *endedSet) has(id string) bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.recent[id] || e.earlier[id]
}
