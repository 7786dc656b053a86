package upstream

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/mcpgateway/mcp-gateway/config"
)

// A call's outcome, as the breaker counts it, is one of these errors, or nil if the upstream answered.
var (
	errFailed    = errors.New("the upstream failed")
	errUncounted = errors.New("the outcome says nothing about the upstream")
)

// breaker stops calls to an upstream that keeps failing.
type breaker struct {
	settings config.Breaker
	log      *slog.Logger
	circuit  atomic.Pointer[circuit]
}

// circuit is replaced to reset the breaker, which gobreaker cannot do.
type circuit struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	// until is the end of the last cooldown, and nil while closed.
	until atomic.Pointer[time.Time]
}

func newBreaker(settings config.Breaker, log *slog.Logger) *breaker {
	b := &breaker{settings: settings, log: log}
	b.reset()
	return b
}

func (b *breaker) reset() {
	c := new(circuit)
	c.TwoStepCircuitBreaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout: b.settings.Cooldown,
		ReadyToTrip: func(counts gobreaker.Counts) bool {
			return int(counts.ConsecutiveFailures) >= b.settings.Threshold
		},
		IsExcluded: func(err error) bool { return errors.Is(err, errUncounted) },
		// This runs under gobreaker's lock, so it must not call State.
		OnStateChange: func(_ string, _, to gobreaker.State) {
			switch to {
			case gobreaker.StateOpen:
				c.until.Store(new(time.Now().Add(b.settings.Cooldown)))
				b.log.Warn("breaker opened", "cooldown", b.settings.Cooldown.String())
			case gobreaker.StateClosed:
				c.until.Store(nil)
				b.log.Info("breaker closed")
			case gobreaker.StateHalfOpen:
			}
		},
	})
	previous := b.circuit.Swap(c)
	if previous != nil && previous.until.Load() != nil {
		b.log.Info("breaker closed")
	}
}

// allow lets a call through, which must pass its outcome to done. Otherwise done is nil,
// and wait says when to retry. trial is set for the single call that is let through after a cooldown.
func (b *breaker) allow() (done func(error), trial bool, wait time.Duration) {
	c := b.circuit.Load()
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

func (b *breaker) closed() bool { return b.circuit.Load().until.Load() == nil }

func (b *breaker) state() (string, time.Time) {
	c := b.circuit.Load()
	state := c.State()
	if until := c.until.Load(); until != nil && state == gobreaker.StateOpen {
		return state.String(), *until
	}
	return state.String(), time.Time{}
}
