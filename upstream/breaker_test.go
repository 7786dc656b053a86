package upstream

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// as makes the calls that follow another user's.
func (f *fakeServer) as(user string) *fakeServer {
	f.client = relay.Client{Caller: identity.New("key", user)}
	return f
}

func TestAPausedCallerGetsOneTrialAfterEachCooldown(t *testing.T) {
	simulate(t, "isolation: shared, supports_parallel_tool_calls: true", func(f *fakeServer) {
		f.as("loop").start()
		for range 3 {
			f.expectCall(-1, fault.OutcomeUnknown, 0)
		}
		f.advance(59)
		f.expectCall(0, fault.BreakerOpen, 0)
		f.advance(2)
		f.expectCall(-1, fault.OutcomeUnknown, 0)
		f.expectCall(0, fault.BreakerOpen, 0)
		f.advance(61)
		go f.call(1)
		f.advance(0.5)
		f.expectCall(0, fault.BreakerOpen, 0)
		f.advance(1)
		f.expectCall(-1, fault.OutcomeUnknown, 0)
		f.expectCall(0, "ok", 0)
	})
}

func TestOneCallersFailedTrialDoesNotReopenTheBreaker(t *testing.T) {
	simulate(t, "isolation: shared", func(f *fakeServer) {
		f.traits = transport.Traits{Concurrent: true}
		f.start()
		for _, user := range []string{"ann", "bob", "loop"} {
			f.as(user).expectCall(-1, fault.OutcomeUnknown, 0)
		}
		f.as("ann").expectCall(0, fault.BreakerOpen, 0)
		f.advance(61)
		f.as("loop").expectCall(-1, fault.OutcomeUnknown, 0)
		f.advance(0)
		f.as("ann").expectCall(0, "ok", 0)
	})
}

func TestFailuresOnDifferentDaysAreNotOneOutage(t *testing.T) {
	simulate(t, "isolation: shared", func(f *fakeServer) {
		f.start()
		for _, user := range []string{"ann", "bob", "eve"} {
			f.advance(61)
			f.as(user).expectCall(-1, fault.OutcomeUnknown, 0)
		}
		f.as("ann").expectCall(0, "ok", 0)
	})
}

func TestAFailedProbeOpensNothingWhileOthersAreAnswered(t *testing.T) {
	simulate(t, "isolation: shared, breaker: {threshold: 1}", func(f *fakeServer) {
		f.traits = transport.Traits{Concurrent: true}
		f.start()
		go f.as("ann").call(3)
		f.advance(1)
		f.set(func() { f.pingsHang = true })
		f.as("loop").expectCall(-1, fault.OutcomeUnknown, 0)
		f.advance(11)
		f.as("ann").expectCall(0, "ok", 0)

		f.as("bob").expectCall(-1, fault.OutcomeUnknown, 0)
		f.advance(11)
		f.as("ann").expectCall(0, fault.BreakerOpen, 0)
	})
}
