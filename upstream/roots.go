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
	// rootsWait is how long an upstream has to ask once it is told of a change.
	rootsWait = time.Second
	// rootsSettle lets it take the answer in, which it may do apart from the call.
	rootsSettle = 20 * time.Millisecond
	noRoots     = "none"
)

// roots is what a session's upstream holds. session.mu guards it.
type roots struct {
	// holder is whose they are: a client session, noRoots, or "" for a new client, who cannot be told from another.
	holder string
	// kept is set once the upstream has asked, and cleared if it ignores a change.
	kept bool
	// answered is closed when it next has an answer.
	answered chan struct{}
}

// rootsAsked notes that the upstream has had an answer. Call it with mu held.
func (s *session) rootsAsked() {
	if s.roots.holder, s.roots.kept = noRoots, true; s.residentCan.Has(relay.Roots) {
		s.roots.holder = s.residentID
	}
	if s.roots.answered != nil {
		close(s.roots.answered)
		s.roots.answered = nil
	}
}

func (s *session) renewRoots(c *call) {
	client, holder := c.request.Client, noRoots
	if client.Capabilities.Abilities.Has(relay.Roots) {
		holder = client.Session
	}
	s.mu.Lock()
	if !s.roots.kept || !s.offered.Abilities.Has(relay.Roots) || (holder != "" && holder == s.roots.holder) {
		s.mu.Unlock()
		return
	}
	if s.roots.answered == nil {
		s.roots.answered = make(chan struct{})
	}
	// The call counts as in flight, so that the question finds its client.
	answered, e := s.roots.answered, &exchange{id: s.nextID.Add(1), call: c, private: true}
	s.inFlight[e.id] = e
	s.mu.Unlock()

	heard := false
	if s.conn.Send(c.ctx, client, wire.Request(nil, mcp.MethodNotificationRootsListChanged, nil)) == nil {
		for asking := true; !heard && asking && c.ctx.Err() == nil; {
			asking = c.waiting()
			heard = task.Await(c.ctx, answered, rootsWait)
			asking = asking || c.waiting()
		}
	}
	s.mu.Lock()
	delete(s.inFlight, e.id)
	s.roots.kept = heard || c.ctx.Err() != nil
	s.mu.Unlock()
	task.Sleep(c.ctx, rootsSettle)
}
