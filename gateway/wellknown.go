package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

// This file tells clients where to sign in, and upstreams how to check the gateway's tokens.

const resourceMetadataPath = "/.well-known/oauth-protected-resource"

// baseURL is the gateway's address for links and metadata. host has passed the Host check.
func baseURL(cfg *config.Config, host string) string {
	switch {
	case cfg.PublicURL != "":
		return cfg.PublicURL
	case cfg.TLS.Cert != "":
		return "https://" + host
	}
	return "http://" + host
}

func (g *Gateway) wellKnownRoutes(router chi.Router) {
	for _, path := range []string{"", "/mcp", "/mcp/", "/mcp/{view}"} {
		router.HandleFunc(resourceMetadataPath+path, g.serveResourceMetadata)
	}
	router.Get("/.well-known/jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "max-age=60")
		_, _ = w.Write(g.keyring.PublicKeys())
	})
}

// endpointPath is /mcp, or the view that the request's route names, if there is one.
func (s *snapshot) endpointPath(r *http.Request) string {
	if view := chi.URLParam(r, "view"); s.policy.HasView(view) {
		return "/mcp/" + view
	}
	return "/mcp"
}

func scopesOf(issuers []config.Issuer) (scopes []string) {
	for _, issuer := range issuers {
		scopes = append(scopes, issuer.Scopes...)
	}
	return slices.Compact(slices.Sorted(slices.Values(scopes)))
}

func (g *Gateway) serveResourceMetadata(w http.ResponseWriter, r *http.Request) {
	s := g.current.Load()
	if len(s.cfg.Auth.OIDC) == 0 {
		writeJSON(w, http.StatusNotFound, api.Error{Error: "this gateway has no authorization server"})
		return
	}
	metadata := mcpserver.ProtectedResourceMetadataConfig{
		Resource: baseURL(s.cfg, r.Host) + s.endpointPath(r), ResourceName: "MCP Gateway",
		BearerMethodsSupported: []string{"header"}, ScopesSupported: scopesOf(s.cfg.Auth.OIDC),
	}
	for _, issuer := range s.cfg.Auth.OIDC {
		metadata.AuthorizationServers = append(metadata.AuthorizationServers, issuer.Issuer)
	}
	mcpserver.NewProtectedResourceMetadataHandler(metadata).ServeHTTP(w, r)
}

// challenge sets the headers for a request that has no caller, and returns its status and what to say.
func (g *Gateway) challenge(w http.ResponseWriter, r *http.Request, err error) (int, string) {
	g.auditStranger(r, err)
	g.metrics.AuthFailure(auth.ReasonOf(err))
	if errors.Is(err, auth.ErrIssuerDown) {
		g.issuerTrouble.Do(func() { g.log.Warn("an issuer is not reachable", "cause", err) })
		w.Header().Set("Retry-After", "1")
		return http.StatusServiceUnavailable, auth.ErrIssuerDown.Error()
	}
	s, value := g.current.Load(), `Bearer realm="mcp-gateway"`
	if !errors.Is(err, auth.ErrNoCredential) {
		value += `, error="invalid_token"`
	}
	if len(s.cfg.Auth.OIDC) > 0 {
		value += `, resource_metadata="` + baseURL(s.cfg, r.Host) + resourceMetadataPath + s.endpointPath(r) + `"`
	}
	if scopes := scopesOf(s.cfg.Auth.OIDC); scopes != nil {
		value += `, scope="` + strings.Join(scopes, " ") + `"`
	}
	w.Header().Set("WWW-Authenticate", value)
	return http.StatusUnauthorized, err.Error()
}
