package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
)

// absence is how long an old session's log level and subscriptions outlast its last sign of life.
const absence = time.Hour

// audience is the clients who are listening, and the little that old sessions
// have asked to be remembered. A session that asks for nothing costs nothing.
type audience struct {
	mu        sync.Mutex
	listeners map[*listener]struct{}
	sessions  map[string]*presence
	dismissed bool
}

// presence is one old session's share of that.
type presence struct {
	level mcp.LoggingLevel
	// listeners are its open streams. A message goes on the newest alone.
	listeners     []*listener
	subscriptions map[string]*context.CancelFunc
	seen          time.Time
}

func tooMany(key string) error {
	return fault.New(fault.Overloaded, "The gateway is at %s. Retry later.", key).After(5 * time.Second)
}

// presenceOf returns a session's presence, and makes it if there is room. Call it with mu held.
func (a *audience) presenceOf(session string, limits config.Limits) (*presence, error) {
	p := a.sessions[session]
	if p == nil {
		if len(a.sessions) >= limits.Streams && !a.evict() {
			return nil, tooMany("limits.streams")
		}
		if a.sessions == nil {
			a.sessions = map[string]*presence{}
		}
		p = new(presence)
		a.sessions[session] = p
	}
	p.seen = time.Now()
	return p, nil
}

// evict forgets some session that has no stream open, so that those who left do not keep out those who come.
func (a *audience) evict() bool {
	for session, p := range a.sessions {
		if len(p.listeners) == 0 {
			a.drop(session)
			return true
		}
	}
	return false
}

func (a *audience) join(l *listener, limits config.Limits) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.dismissed:
		return fault.New(fault.Unavailable, "The gateway is shutting down. Retry in a few seconds.").After(time.Second)
	case len(a.listeners) >= limits.Streams:
		return tooMany("limits.streams")
	case l.session != "":
		p, err := a.presenceOf(l.session, limits)
		if err != nil {
			return err
		}
		p.listeners = append(p.listeners, l)
	}
	if a.listeners == nil {
		a.listeners = map[*listener]struct{}{}
	}
	a.listeners[l] = struct{}{}
	return nil
}

func (a *audience) leave(l *listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.listeners, l)
	if p := a.sessions[l.session]; p != nil {
		p.listeners, p.seen = slices.DeleteFunc(p.listeners, func(other *listener) bool { return other == l }), time.Now()
		if len(p.listeners) == 0 && p.level == "" && len(p.subscriptions) == 0 {
			delete(a.sessions, l.session)
		}
	}
}

func (a *audience) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.listeners)
}

// all returns every listener, and whether it is the one that its client's messages go to.
func (a *audience) all() map[*listener]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := make(map[*listener]bool, len(a.listeners))
	for l := range a.listeners {
		p := a.sessions[l.session]
		all[l] = p == nil || (len(p.listeners) > 0 && p.listeners[len(p.listeners)-1] == l)
	}
	return all
}

// listenerOf returns the stream that an old session's messages go on, or nil.
func (a *audience) listenerOf(session string) *listener {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.sessions[session]; p != nil && len(p.listeners) > 0 {
		return p.listeners[len(p.listeners)-1]
	}
	return nil
}

// streamOf returns an old session's stream. Sending to nil sends nothing.
func (a *audience) streamOf(session string) *stream.Stream {
	if l := a.listenerOf(session); l != nil {
		return l.out
	}
	return nil
}

func (a *audience) level(session string) mcp.LoggingLevel {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.sessions[session]; p != nil {
		p.seen = time.Now()
		return p.level
	}
	return ""
}

func (a *audience) setLevel(session string, level mcp.LoggingLevel, limits config.Limits) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	p, err := a.presenceOf(session, limits)
	if err == nil {
		p.level = level
	}
	return err
}

// subscribe records a subscription, and reports whether the session did not have it yet.
func (a *audience) subscribe(session, uri string, cancel *context.CancelFunc, limits config.Limits) (bool, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p, err := a.presenceOf(session, limits)
	switch {
	case err != nil || p.subscriptions[uri] != nil:
		return false, err
	case len(p.subscriptions) >= limits.Subscriptions:
		return false, tooMany("limits.subscriptions for this session")
	case p.subscriptions == nil:
		p.subscriptions = map[string]*context.CancelFunc{}
	}
	p.subscriptions[uri] = cancel
	return true, nil
}

// unsubscribe ends a subscription. If only is given, it ends no other one.
func (a *audience) unsubscribe(session, uri string, only *context.CancelFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.sessions[session]; p != nil {
		if cancel := p.subscriptions[uri]; cancel != nil && (only == nil || only == cancel) {
			(*cancel)()
			delete(p.subscriptions, uri)
		}
	}
}

func (a *audience) forget(session string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.drop(session)
}

func (a *audience) drop(session string) {
	if p := a.sessions[session]; p != nil {
		for cancel := range maps.Values(p.subscriptions) {
			(*cancel)()
		}
		for _, l := range p.listeners {
			l.end()
		}
		delete(a.sessions, session)
	}
}

func (a *audience) forgetAbsent() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for session, p := range a.sessions {
		if len(p.listeners) == 0 && time.Since(p.seen) > absence {
			a.drop(session)
		}
	}
}

// dismiss ends every stream, and admits no more.
func (a *audience) dismiss() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dismissed = true
	for l := range a.listeners {
		l.end()
	}
}
