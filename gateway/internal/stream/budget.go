package stream

import (
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/share"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// ChargeTo counts the stream's backlog, past wire.Unbudgeted, against a caller's share. Call it before any other method.
func (s *Stream) ChargeTo(budget *wire.Budget, caller string) {
	s.budget = budget
	s.caller = caller
}

// AllowEviction says that room in the budget stays taken until Finish returns.
// A client that reads too slowly is then cut off if others wait for room.
func (s *Stream) AllowEviction() { s.evictable = true }

// charge counts size more bytes as queued, and reports whether there was room. Call it with mu held.
func (s *Stream) charge(size int, required bool) bool {
	more := s.queued + size - wire.Unbudgeted - s.charged
	if more > 0 && s.budget != nil {
		if s.claim == nil {
			s.claim = s.budget.Space().NewClaim(s.caller, share.Reply)
			s.reading = s.newTransfer()
		}
		take := s.claim.TryGrow
		if required {
			take = s.claim.Overcommit
		}
		if !take(more) {
			return false
		}
		s.charged += more
		s.watchBacklog()
	}
	s.queued += size
	return true
}

// discharge counts size bytes as written or dropped. Call it with mu held.
func (s *Stream) discharge(size int) {
	s.queued -= size
	if spare := s.charged - max(s.queued-wire.Unbudgeted, 0); spare > 0 {
		s.claim.Shrink(spare)
		s.charged -= spare
		s.watchBacklog()
	}
}

// watchBacklog lets the stream be evicted for as long as any of its backlog is charged. Call it with mu held.
func (s *Stream) watchBacklog() {
	s.reading.Stop()
	if s.charged > 0 {
		s.reading.Start(s.charged)
	}
}

// newTransfer returns a transfer whose eviction fails the write that is under way.
func (s *Stream) newTransfer() *share.Transfer {
	evict := func() { _ = http.NewResponseController(s.w).SetWriteDeadline(time.Unix(1, 0)) }
	return s.budget.Space().NewTransfer(s.caller, share.Client, evict)
}
