package task

import (
	"context"
	"errors"
	"testing"
)

func TestAScopeEndsWithTheFirstCauseWhetherOrNotItIsWatched(t *testing.T) {
	cause := errors.New("the cause")
	for _, watched := range []bool{false, true} {
		for _, by := range []string{"itself", "parent", "other", "detached"} {
			parent, endParent := context.WithCancelCause(t.Context())
			other, endOther := context.WithCancelCause(t.Context())
			s := new(Scope)
			if s.Init(parent, other, nil); watched {
				s.Done()
			}
			if by == "detached" {
				s.Detach()
				endOther(errors.New("too late"))
			}
			if s.Err() != nil {
				t.Errorf("%s: it has ended already", by)
			}
			map[string]func(error){"itself": s.Cancel, "parent": endParent, "other": endOther, "detached": s.Cancel}[by](cause)
			if <-s.Done(); !errors.Is(context.Cause(s), cause) {
				t.Errorf("%s, watched %v: %v", by, watched, context.Cause(s))
			}
			endParent(nil)
			endOther(nil)
		}
	}
}
