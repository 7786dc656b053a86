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
	router.Use(g.requireAdmin)
	router.Get("/servers", g.listServers)
	router.Post("/servers/{name}/reconnect", g.reconnectServer)
}

func (g *Gateway) requireAdmin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.current.Load().auth.Identify(r.Header)
		switch {
		case err != nil:
			challenge(w, err)
			writeJSON(w, http.StatusUnauthorized, api.Error{Error: err.Error()})
		case caller.Source != identity.Admin:
			writeJSON(w, http.StatusForbidden, api.Error{Error: "this takes the admin token"})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (g *Gateway) listServers(w http.ResponseWriter, _ *http.Request) {
	s := g.current.Load()
	status := api.Status{Version: version.String(), Ready: g.isReady(), Config: *g.reloads.Load(), Servers: []api.Server{}}
	for _, name := range slices.Sorted(maps.Keys(s.upstreams)) {
		status.Servers = append(status.Servers, s.describe(name))
	}
	writeJSON(w, http.StatusOK, status)
}

func (s *snapshot) describe(name string) api.Server {
	return api.Server{
		Name: name, Health: s.upstreams[name].Health(), Reports: s.catalog.Reports(name),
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
		before := s.describe(name)
		u.Reconnect()
		writeJSON(w, http.StatusOK, before)
	}
}
