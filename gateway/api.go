package gateway

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(wire.Encode(body), '\n')) // a client that has gone cannot be told
}

func (g *Gateway) apiRoutes(router chi.Router) {
	router.Get("/servers", g.forAdmins(g.listServers))
	router.Post("/servers/{name}/reconnect", g.forAdmins(g.reconnectServer))
	router.Get("/servers/{name}/login", g.forAccount(g.showLogin))
	router.Post("/servers/{name}/login", g.forAccount(g.logIn))
	router.Post("/servers/{name}/logout", g.forAccount(g.logOut))
}

// apiCaller returns nil if it has refused the request. The API is never anonymous.
func (g *Gateway) apiCaller(w http.ResponseWriter, r *http.Request) *identity.Caller {
	caller, err := g.current.Load().auth.Identify(r.Context(), r.Header, "")
	if err != nil {
		status, message := g.challenge(w, r, err)
		writeJSON(w, status, api.Error{Error: message})
	}
	return caller
}

const adminsOnly = "this takes the admin token, or a caller in auth.admins"

func (g *Gateway) forAdmins(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch caller := g.apiCaller(w, r); {
		case caller == nil:
		case !g.current.Load().auth.IsAdmin(caller):
			writeJSON(w, http.StatusForbidden, api.Error{Error: adminsOnly})
		default:
			next(w, r)
		}
	}
}

func (g *Gateway) listServers(w http.ResponseWriter, _ *http.Request) {
	s := g.current.Load()
	status := api.Status{Version: version.String(), Ready: g.isReady(), Config: *g.reloads.Load(), Servers: []api.Server{}}
	for _, name := range slices.Sorted(maps.Keys(s.upstreams)) {
		status.Servers = append(status.Servers, g.describe(s, name))
	}
	writeJSON(w, http.StatusOK, status)
}

func (g *Gateway) describe(s *snapshot, name string) api.Server {
	var users map[relay.State]int
	if slices.Contains(s.perUser, name) {
		users = map[relay.State]int{}
	}
	health := s.upstreams[name].Health()
	for _, instance := range g.users.instances(name) {
		h := instance.Health()
		if users != nil {
			users[h.State]++
		}
		health.Pool.InFlight += h.Pool.InFlight
		if h.State != relay.LoginRequired && h.LastErrorAt.After(health.LastErrorAt) {
			health.LastError, health.LastErrorAt = h.LastError, h.LastErrorAt
		}
	}
	return api.Server{
		Users: users,
		Name:  name, Health: health, Reports: s.catalog.Reports(name),
		Tools: s.catalog.Count(name, relay.Tools), Prompts: s.catalog.Count(name, relay.Prompts),
		Resources: s.catalog.Count(name, relay.Resources) + s.catalog.Count(name, relay.Templates),
	}
}

// pathValue returns a route's parameter, which chi leaves escaped if the path needed that.
func pathValue(r *http.Request, name string) string {
	value := chi.URLParam(r, name)
	if plain, err := url.PathUnescape(value); err == nil && r.URL.RawPath != "" {
		return plain
	}
	return value
}

func (g *Gateway) reconnectServer(w http.ResponseWriter, r *http.Request) {
	s, name := g.current.Load(), pathValue(r, "name")
	u := s.upstreams[name]
	switch {
	case u == nil:
		writeJSON(w, http.StatusNotFound, api.Error{Error: "there is no server named " + name})
	case !u.cfg.Enabled:
		writeJSON(w, http.StatusConflict, api.Error{Error: name + " is disabled; set enabled: true in the config"})
	case u.cfg.Problem != "":
		writeJSON(w, http.StatusConflict, api.Error{Error: name + " cannot run until its config is fixed: " + u.cfg.Problem})
	default:
		before := g.describe(s, name)
		for _, instance := range append(g.users.instances(name), u) {
			instance.Reconnect()
		}
		writeJSON(w, http.StatusOK, before)
	}
}
