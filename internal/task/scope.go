package task

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Quick is how long a wait may ignore its context, so that a quick call never pays for watching one.
const Quick = 25 * time.Millisecond

// Scope is a context that can be cancelled, and that costs nothing until somebody waits on it.
// It is meant to be part of a larger value. Its owner must call Init first and Cancel last.
type Scope struct {
	parent, other context.Context
	watched       interface{ Watched() }

	ended, detached atomic.Bool
	real            atomic.Pointer[realScope]
	mu              sync.Mutex
	cause           error
	stopOther       func() bool
}

type realScope struct {
	context.Context
	cancel context.CancelCauseFunc
}

// Init makes the Scope end with parent, and with other unless that is nil. watched, unless nil, is told of the first wait.
func (s *Scope) Init(parent, other context.Context, watched interface{ Watched() }) {
	s.parent = parent
	s.other = other
	s.watched = watched
}

func (s *Scope) realise() *realScope {
	if r := s.real.Load(); r != nil {
		return r
	}
	s.mu.Lock()
	r := s.real.Load()
	first := false
	if r == nil {
		r = new(realScope)
		first = true
		r.Context, r.cancel = context.WithCancelCause(s.parent)
		switch {
		case s.ended.Load():
			r.cancel(s.cause)
		case s.other == nil || s.detached.Load():
		case s.other.Err() != nil:
			r.cancel(context.Cause(s.other))
		default:
			s.stopOther = context.AfterFunc(s.other, func() { r.cancel(context.Cause(s.other)) })
		}
		s.real.Store(r)
	}
	s.mu.Unlock()
	if first && s.watched != nil {
		s.watched.Watched()
	}
	return r
}

// Cancel ends the Scope. The first cause is kept.
func (s *Scope) Cancel(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended.Load() {
		s.cause = cause
		s.ended.Store(true)
	}
	if r := s.real.Load(); r != nil {
		r.cancel(cause)
	}
	if s.stopOther != nil {
		s.stopOther()
	}
}

// Detach stops the Scope from ending with other.
func (s *Scope) Detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detached.Store(true)
	if s.stopOther != nil {
		s.stopOther()
	}
}

// Err implements context.Context.
func (s *Scope) Err() error {
	if s.real.Load() == nil && !s.ended.Load() && s.parent.Err() == nil &&
		(s.other == nil || s.detached.Load() || s.other.Err() == nil) {
		return nil
	}
	return s.realise().Err()
}

// Done implements context.Context.
func (s *Scope) Done() <-chan struct{} { return s.realise().Done() }

// Deadline implements context.Context.
func (s *Scope) Deadline() (time.Time, bool) { return s.parent.Deadline() }

// Value implements context.Context.
func (s *Scope) Value(key any) any { return s.realise().Value(key) }
