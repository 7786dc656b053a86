// Package intern lets everyone who needs an equal value share one copy, which is
// freed when the last of them lets go of it. It does not know what the values are.
package intern

import (
	"runtime"
	"sync"
	"weak"
)

// Table holds values by key, without keeping them alive. The zero Table is empty and ready.
// A key must not refer to its own value, or neither is ever freed.
type Table[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]weak.Pointer[V]
}

// Get returns the value that is in use under a key. If there is none, it keeps the one that create returns.
// create runs without a lock, so it may run twice for one key; both callers still get the same value.
func (t *Table[K, V]) Get(key K, create func() *V) *V {
	t.mu.Lock()
	value := t.values[key].Value()
	t.mu.Unlock()
	if value != nil {
		return value
	}
	value = create()

	t.mu.Lock()
	defer t.mu.Unlock()
	if first := t.values[key].Value(); first != nil {
		return first
	}
	if t.values == nil {
		t.values = map[K]weak.Pointer[V]{}
	}
	t.values[key] = weak.Make(value)
	runtime.AddCleanup(value, t.drop, key)
	return value
}

// drop forgets a key whose value was freed, unless another value has taken its place.
func (t *Table[K, V]) drop(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values[key].Value() == nil {
		delete(t.values, key)
	}
	if len(t.values) == 0 {
		t.values = nil // a map never shrinks
	}
}
