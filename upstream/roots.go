package upstream

import (
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// A legacy upstream caches the roots that it was last given. Where one user's
// clients share a session, the cached roots may be another client's, so the
// upstream is made to ask again before the call is sent.

const (
	// rootsRequestTimeout is how long an upstream has to ask once it is told of a change.
	rootsRequestTimeout = time.Second
	// rootsApplyDelay gives the upstream time to apply the answer, which it may handle concurrently with the call.
	rootsApplyDelay = 20 * time.Millisecond
	noRoots         = "none"
)

// rootsState is what the gateway knows of the roots that the upstream has cached. session.mu guards it.
type rootsState struct {
	// holder is whose roots are cached: a client's session id, noRoots, or "" for
	// a modern client, which cannot be told from another.
	holder string
	// cached is set once the upstream has asked for roots, and cleared if it ignores a change.
	cached bool
	// answered is closed when the upstream's next roots/list has been answered.
	answered chan struct{}
}

// recordRootsAnswerLocked notes that the upstream's roots/list has been answered.
func (s *session) recordRootsAnswerLocked() {
	s.roots.cached = true
	s.roots.holder = noRoots
	if s.lastAbilities.Has(relay.Roots) {
		s.roots.holder = s.lastClientID
	}
	if s.roots.answered != nil {
		close(s.roots.answered)
		s.roots.answered = nil
	}
}

// refreshRoots announces a change of roots if the upstream may have cached
// another client's, and waits until the upstream has fetched them again.
func (s *session) refreshRoots(c *call) {
	client := c.request.Client
	holder := noRoots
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
	answered := s.roots.answered
	// The call counts as pending, so that the upstream's roots/list is routed to the call's client.
	pending := &pendingRequest{id: s.nextID.Add(1), call: c, private: true}
	s.pending[pending.id] = pending
	s.mu.Unlock()

	err := s.conn.Send(c.ctx, client, wire.Request(nil, mcp.MethodNotificationRootsListChanged, nil))
	refetched := false
	if err == nil {
		refetched = c.waitForRoots(answered)
	}
	s.mu.Lock()
	delete(s.pending, pending.id)
	s.roots.cached = refetched || c.ctx.Err() != nil
	s.mu.Unlock()
	task.Sleep(c.ctx, rootsApplyDelay)
}

// waitForRoots reports whether answered was closed. It waits beyond
// rootsRequestTimeout only while the call's client is being asked something.
func (c *call) waitForRoots(answered chan struct{}) bool {
	for c.ctx.Err() == nil {
		pausedBefore := c.isPaused()
		if task.Await(c.ctx, answered, rootsRequestTimeout) {
			return true
		}
		if !pausedBefore && !c.isPaused() {
			break
		}
	}
	return false
}
