package upstream

import (
	"context"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// poolKey says who shares a session.
type poolKey struct{ user, session string }

// discoveryKey is the key of the primary session, and of callers who share it.
var discoveryKey poolKey

func (u *Upstream) keyFor(client relay.Client) poolKey {
	switch {
	case u.server.Isolation == "shared":
		return discoveryKey
	case u.server.Isolation == "session" && client.Session != "":
		return poolKey{client.User(), client.Session}
	case client.Sole && u.server.IsChild(), u.setup.Owner != nil:
		return discoveryKey
	}
	return poolKey{user: client.User()}
}

// appsSupport is offered for clients unknown, since a server may list its MCP Apps only to those who can show them.
const appsSupport = `{"extensions":{"` + relay.ExtensionApps + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`

// offerTo returns whose a new session is, and the capabilities that it declares:
// one client's own if the session is that client's, and otherwise all that the config allows.
func (u *Upstream) offerTo(client relay.Client, key poolKey) relay.Client {
	if key == discoveryKey {
		client = relay.Client{}
	}
	if key.session == "" {
		client.Capabilities = relay.Capabilities{Abilities: relay.Permitted(&u.server), Other: []byte(appsSupport)}
	}
	return client
}

// sessionsOf returns the open sessions that serve this client and no other user.
func (u *Upstream) sessionsOf(client relay.Client) (members []*member) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if g := u.pool.groups[u.keyFor(client)]; g != nil && u.server.Isolation != "shared" {
		for _, m := range g.members {
			if m.session != nil && !m.session.stateless {
				members = append(members, m)
			}
		}
	}
	return members
}

// Tell acts on what an old client has said outside any call.
func (u *Upstream) Tell(ctx context.Context, client relay.Client, news relay.News) {
	for _, m := range u.sessionsOf(client) {
		s := m.session
		if news.Ended && m.key.session != "" {
			u.retire(m, errSessionEnded)
		}
		s.mu.Lock()
		resident := s.residentID == client.Session
		if resident && news.Ended {
			s.resident = nil
		}
		s.mu.Unlock()
		switch {
		case s.offer.Modern() || !resident:
		case news.RootsChanged && s.offered.Abilities.Has(relay.Roots):
			s.tell(s.owner(), wire.Request(nil, mcp.MethodNotificationRootsListChanged, nil))
		case news.LogLevel != "":
			s.raiseVerbosity(ctx, news.LogLevel)
		}
	}
}

// welcome prepares an old session for a client's call.
func (s *session) welcome(c *call, private bool) {
	request := c.request
	if private {
		s.mu.Lock()
		if s.resident == nil || s.residentID != request.Client.Session {
			s.resident, s.residentID = request.Peer.Standing(), request.Client.Session
		}
		s.residentCan = request.Client.Capabilities.Abilities
		s.mu.Unlock()
		s.renewRoots(c)
	}
	if request.LogLevel != "" {
		s.raiseVerbosity(c.ctx, request.LogLevel)
	}
}

// raiseVerbosity makes an old session log at least as much as a client asks
// for. The gateway filters for each client, so one that serves several logs all.
func (s *session) raiseVerbosity(ctx context.Context, level mcp.LoggingLevel) {
	if s.u.keyFor(s.owner()).session == "" {
		level = mcp.LoggingLevelDebug
	}
	s.mu.Lock()
	enough := s.level != "" && level.ShouldSendTo(s.level)
	s.mu.Unlock()
	if enough || !s.logging {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, courtesyTimeout)
	defer cancel()
	reply, _ := s.ask(ctx, mcp.MethodSetLogLevel, wire.Encode(mcp.SetLevelParams{Level: level}))
	reply.Release()
	s.mu.Lock()
	s.level = level
	s.mu.Unlock()
}
