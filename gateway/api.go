package gateway

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/internal/api"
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

// writeResult writes body, or if there is an error, that with the given status.
func writeResult(w http.ResponseWriter, body any, err error, status int) {
	if err != nil {
		writeJSON(w, status, api.Error{Error: err.Error()})
		return
	}
	writeJSON(w, http.StatusOK, body)
}

// readBody decodes a request's body, if it has one. It returns false if it has refused the request.
func readBody(w http.ResponseWriter, r *http.Request, into any) bool {
	if err := json.NewDecoder(io.LimitReader(r.Body, maxForm)).Decode(into); err != nil && !errors.Is(err, io.EOF) {
		writeJSON(w, http.StatusBadRequest, api.Error{Error: "the body must be empty or a JSON object"})
		return false
	}
	return true
}

func (g *Gateway) apiRoutes(router chi.Router) {
	router.Get("/servers", g.forAdmins(g.listServers))
	router.Post("/servers/{name}/reconnect", g.forAdmins(g.reconnectServer))
	router.Get("/servers/{name}/login", g.forAccount(g.showLogin))
	router.Post("/servers/{name}/login", g.forAccount(g.logIn))
	router.Post("/servers/{name}/logout", g.forAccount(g.logOut))
	router.Get("/approvals", g.forCallers(g.listApprovals))
	router.Get("/approvals/{id}", g.forCallers(g.showApproval))
	router.Post("/approvals/{id}/approve", g.forCallers(g.decideApproval(true)))
	router.Post("/approvals/{id}/deny", g.forCallers(g.decideApproval(false)))
	router.Get("/catalog", g.forAdmins(g.listCatalog))
	router.Get("/pins", g.forAdmins(g.listPins))
	router.Post("/pins/{name}/accept", g.forAdmins(g.serveAcceptPins))
	router.Get("/audit", g.forAdmins(g.listAudit))
	router.Post("/console", g.forCallers(g.makeConsoleLink))
}

// forCallers serves anyone with a credential. The API is never anonymous.
func (g *Gateway) forCallers(next func(http.ResponseWriter, *http.Request, person)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.current.Load().auth.Identify(r.Context(), r.Header, "")
		if err != nil {
			status, message := g.challenge(w, r, err)
			writeJSON(w, status, api.Error{Error: message})
			return
		}
		next(w, r, person{Caller: caller, via: "api"})
	}
}

const adminsOnly = "this takes the admin token, or a caller in auth.admins"

func (g *Gateway) forAdmins(next func(http.ResponseWriter, *http.Request, person)) http.HandlerFunc {
	return g.forCallers(func(w http.ResponseWriter, r *http.Request, p person) {
		if !g.current.Load().auth.IsAdmin(p.Caller) {
			g.auditRefusal(p.Caller, r)
			writeJSON(w, http.StatusForbidden, api.Error{Error: adminsOnly})
			return
		}
		next(w, r, p)
	})
}

func (g *Gateway) listServers(w http.ResponseWriter, _ *http.Request, _ person) {
	writeJSON(w, http.StatusOK, g.status())
}

func (g *Gateway) status() api.Status {
	s := g.current.Load()
	status := api.Status{Version: version.String(), Ready: g.isReady(), Config: *g.reloads.Load(), Servers: []api.Server{}}
	for _, name := range slices.Sorted(maps.Keys(s.upstreams)) {
		status.Servers = append(status.Servers, g.describe(s, name))
	}
	return status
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
	quarantined, _ := g.quarantined(s, name)
	return api.Server{
		Users: users, Quarantined: len(quarantined),
		Name: name, Health: health, Reports: s.catalog.Reports(name),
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

func (g *Gateway) reconnectServer(w http.ResponseWriter, r *http.Request, _ person) {
	before, status, err := g.reconnect(pathValue(r, "name"))
	writeResult(w, before, err, status)
}

// reconnect returns the upstream as it was before, or an error with its HTTP status.
func (g *Gateway) reconnect(name string) (before api.Server, status int, _ error) {
	s := g.current.Load()
	switch u := s.upstreams[name]; {
	case u == nil:
		return before, http.StatusNotFound, errors.New("there is no server named " + name)
	case !u.cfg.Enabled:
		return before, http.StatusConflict, errors.New(name + " is disabled; set enabled: true in the config")
	case u.cfg.Problem != "":
		return before, http.StatusConflict, errors.New(name + " cannot run until its config is fixed: " + u.cfg.Problem)
	}
	before = g.describe(s, name)
	g.reconnectHere(s, name)
	g.tellReplicas(news{Reconnect: name})
	return before, http.StatusOK, nil
}

func (g *Gateway) reconnectHere(s *snapshot, name string) {
	if u := s.upstreams[name]; u != nil {
		for _, instance := range append(g.users.instances(name), u) {
			instance.Reconnect()
		}
	}
}
