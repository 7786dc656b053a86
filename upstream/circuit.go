package upstream

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// circuit is the part of a breaker that stops every caller. One failure opens it,
// because the breaker reports a failure only when it has decided to blame the upstream.
type circuit struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	// until is the end of the last cooldown, and nil while closed.
	until atomic.Pointer[time.Time]
}

func newCircuit(cooldown time.Duration, log *slog.Logger) *circuit {
	c := new(circuit)
	c.TwoStepCircuitBreaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     cooldown,
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errUncounted) },
		// This runs under gobreaker's lock, so it must not call State.
		OnStateChange: func(_ string, _, to gobreaker.State) {
			switch to {
			case gobreaker.StateOpen:
				c.until.Store(new(time.Now().Add(cooldown)))
				log.Warn("breaker opened", "cooldown", cooldown.String())
			case gobreaker.StateClosed:
				c.until.Store(nil)
				log.Info("breaker closed")
			case gobreaker.StateHalfOpen:
			}
		},
	})
	return c
}

// allow lets a call through, which must pass its outcome to done. Otherwise done is nil,
// and wait says when to retry. trial is set for the single call that is let through after a cooldown.
func (c *circuit) allow() (done func(error), trial bool, wait time.Duration) {
	done, err := c.Allow()
	until := c.until.Load()
	if err == nil {
		return done, until != nil, 0
	}
	if until != nil && time.Until(*until) > 0 {
		return nil, false, time.Until(*until)
	}
	return nil, false, trialTimeout
}

func (c *circuit) closed() bool { return c.until.Load() == nil }

func (c *circuit) state() (string, time.Time) {
	state := c.State()
	if until := c.until.Load(); until != nil && state == gobreaker.StateOpen {
		return state.String(), *until
	}
	return state.String(), time.Time{}
}
