package upstream

import (
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// An old upstream keeps the roots that it was last given. Where one user's
// clients share a session, those may be another client's, so the upstream is
// made to ask again before the call is sent.

const (
	// rootsRequestTimeout is how long an upstream has to ask once it is told of a change.
	rootsRequestTimeout = time.Second
	// rootsApplyDelay lets it take the answer in, which it may do apart from the call.
	rootsApplyDelay = 20 * time.Millisecond
	noRoots         = "none"
)

// rootsState is what a session's upstream holds. session.mu guards it.
type rootsState struct {
	// holder is whose they are: a client session, noRoots, or "" for a new client, who cannot be told from another.
	holder string
	// cached is set once the upstream has asked, and cleared if it ignores a change.
	cached bool
	// answered is closed when it next has an answer.
	answered chan struct{}
}

// recordRootsAnswerLocked notes that the upstream has had an answer. Call it with mu held.
func (s *session) recordRootsAnswerLocked() {
	if s.roots.holder, s.roots.cached = noRoots, true; s.lastAbilities.Has(relay.Roots) {
		s.roots.holder = s.lastClientID
	}
	if s.roots.answered != nil {
		close(s.roots.answered)
		s.roots.answered = nil
	}
}

func (s *session) refreshRoots(c *call) {
	client, holder := c.request.Client, noRoots
	if client.Capabilities.Abilities.Has(relay.Roots) {
		holder = client.Session
	}
	s.mu.Lock()
	if !s.roots.cached || !s.declared.Abilities.Has(relay.Roots) || (holder != "" && holder == s.roots.holder) {
		s.mu.Unlock()
		return
	}
	if s.roots.answered == nil {
		s.roots.answered = make(chan struct{})
	}
	// The call counts as in flight, so that the question finds its client.
	answered, e := s.roots.answered, &pendingRequest{id: s.nextID.Add(1), call: c, private: true}
	s.pending[e.id] = e
	s.mu.Unlock()

	heard := false
	if s.conn.Send(c.ctx, client, wire.Request(nil, mcp.MethodNotificationRootsListChanged, nil)) == nil {
		for asking := true; !heard && asking && c.ctx.Err() == nil; {
			asking = c.isPaused()
			heard = task.Await(c.ctx, answered, rootsRequestTimeout)
			asking = asking || c.isPaused()
		}
	}
	s.mu.Lock()
	delete(s.pending, e.id)
	s.roots.cached = heard || c.ctx.Err() != nil
	s.mu.Unlock()
	task.Sleep(c.ctx, rootsApplyDelay)
}
