package upstream

import (
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

// The fake connection is dialled as "stdio", so these tests show that traits decide, and not the transport's name.

func TestWritesOverlapOnlyOnAConcurrentConnection(t *testing.T) {
	for concurrent, want := range map[bool]int{false: 1, true: 2} {
		simulate(t, "", func(f *fakeServer) {
			f.traits = transport.Traits{Concurrent: concurrent}
			f.start()
			go f.call(10)
			go f.call(10)
			f.advance(1)
			if got := f.count("tools/call"); got != want {
				f.t.Errorf("Concurrent=%v: %d calls are running, want %d", concurrent, got, want)
			}
			f.advance(20)
		})
	}
}

func TestCallersShareAStatelessConnection(t *testing.T) {
	for stateless, wantSessions := range map[bool]int{false: 1, true: 0} {
		simulate(t, "isolation: session", func(f *fakeServer) {
			f.stateless = stateless
			f.client.Session = "a"
			f.start()
			f.expectCall(1, "ok", time.Second)
			if got := f.u.Health().Pool.Sessions; got != wantSessions {
				f.t.Errorf("stateless=%v: %d callers' sessions, want %d", stateless, got, wantSessions)
			}
			if got := f.u.Stateful(); got == stateless {
				f.t.Errorf("stateless=%v: Stateful is %v", stateless, got)
			}
		})
	}
}
