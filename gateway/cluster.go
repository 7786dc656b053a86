package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file makes the gateway one of several replicas: how it is reached, and the news that all must hear.

// certificatesOf returns the digests by which other replicas know this one: its certificate's, and
// that of the one before, which is served until the reload is over.
func certificatesOf(cfg *config.Config, earlier [][]byte) [][]byte {
	pair, err := tls.LoadX509KeyPair(cfg.TLS.Cert, cfg.TLS.Key)
	if err != nil {
		return earlier
	}
	sum := sha256.Sum256(pair.Certificate[0])
	return append([][]byte{sum[:]}, earlier[:min(len(earlier), 1)]...)
}

func (g *Gateway) describeSelf() replicas.Replica {
	s := g.current.Load()
	self := replicas.Replica{Address: s.cfg.Store.Advertise, Certificates: s.certificates, Leaving: g.work.draining()}
	host, port, _ := net.SplitHostPort(s.cfg.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = g.shared.LocalIP()
	}
	if port == "0" {
		port = strconv.Itoa(int(g.port.Load()))
	}
	if self.Address == "" && host != "" && port != "0" {
		self.Address = net.JoinHostPort(host, port)
	}
	return self
}

// learnPort finds the port that the system chose, from the first request. Until then this replica owns nothing.
func (g *Gateway) learnPort(r *http.Request) {
	g.learning.Do(func() {
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
			g.port.Store(int32(local.Port))
			g.replicas.Beat()
		}
	})
}

// news is something that may concern any replica.
type news struct {
	// What an old client has said outside any call.
	Session      string           `json:"session,omitempty"`
	Caller       string           `json:"caller,omitempty"`
	Cancel       string           `json:"cancel,omitempty"`
	Ended        bool             `json:"ended,omitempty"`
	RootsChanged bool             `json:"roots_changed,omitempty"`
	LogLevel     mcp.LoggingLevel `json:"log_level,omitempty"`

	// What a person has done.
	Reconnect string      `json:"reconnect,omitempty"`
	Login     *accountRef `json:"login,omitempty"`
	Logout    *accountRef `json:"logout,omitempty"`
	Pins      bool        `json:"pins,omitempty"`
}

func (g *Gateway) tellReplicas(n news) {
	if g.replicas != nil {
		g.replicas.Tell(wire.Encode(n))
	}
}

// tellAll acts on a client's news here and on every other replica.
func (x *exchange) tellAll(n news) {
	n.Session, n.Caller = x.session.ID, x.caller.ID()
	x.g.hearClient(n)
	x.g.tellReplicas(n)
}

func (g *Gateway) hearClient(n news) {
	s := g.current.Load()
	switch {
	case n.Cancel != "":
		g.running.cancel(n.Session, n.Cancel)
		return
	case n.Ended:
		g.running.cancelAll(n.Session)
		g.audience.forget(n.Session)
	case n.LogLevel != "":
		_ = g.audience.setLevel(n.Session, n.LogLevel, s.cfg.Limits) // the replica that was asked has answered for its own room
	}
	client := relay.Client{Caller: identity.New(identity.Split(n.Caller)), Session: n.Session, Sole: !s.cfg.Auth.Enabled()}
	for name, u := range s.upstreams {
		instances := []*server{u}
		if u.cfg.Catalog == "user" {
			instances = g.users.instances(name, n.Caller)
		}
		for _, instance := range instances {
			instance.Tell(g.tasks.Context(), client, relay.News{Ended: n.Ended, RootsChanged: n.RootsChanged, LogLevel: n.LogLevel})
		}
	}
}

func (g *Gateway) hear(ctx context.Context, text []byte) {
	var n news
	if json.Unmarshal(text, &n) != nil {
		return
	}
	switch s, a := g.current.Load(), cmp.Or(n.Login, n.Logout); {
	case n.Session != "":
		g.hearClient(n)
	case n.Pins:
		g.rereadPins()
		g.republish()
	case n.Reconnect != "":
		g.reconnectHere(s, n.Reconnect)
	case a != nil && s.upstreams[a.Server].usesOAuth():
		u := s.upstreams[a.Server]
		if u.credentials.OAuth.Reread(a.User); n.Login != nil {
			g.takeUpLogin(ctx, *a, u)
		} else {
			_ = g.dropLogin(*a, u) // the replica that was asked has reported on the store
		}
	}
}
