package authn

import (
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
	"github.com/mcpgateway/mcp-gateway/internal/issuer"
)

const resourceMetadataPath = "/.well-known/oauth-protected-resource"

// WellKnown tells clients where to sign in, and upstreams how to check the gateway's tokens.
type WellKnown struct {
	Snapshots *snapshot.Publisher
	Keyring   *auth.Keyring
}

// Routes adds the documents to a router.
func (k WellKnown) Routes(router chi.Router) {
	for _, path := range []string{"", "/mcp", "/mcp/", "/mcp/{view}"} {
		router.HandleFunc(resourceMetadataPath+path, k.serveResourceMetadata)
	}
	router.Get("/.well-known/jwks.json", k.serveKeys)
}

func (k WellKnown) serveKeys(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "max-age=60")
	_, _ = w.Write(k.Keyring.PublicKeys())
}

func (k WellKnown) serveResourceMetadata(w http.ResponseWriter, r *http.Request) {
	gen := k.Snapshots.Current().Generation
	issuers := gen.Config.Auth.OIDC
	ownServer := gen.Config.Auth.AuthorizationServer.Enabled
	if len(issuers) == 0 && !ownServer {
		web.WriteError(w, http.StatusNotFound, "this gateway has no authorization server")
		return
	}
	metadata := mcpserver.ProtectedResourceMetadataConfig{
		Resource:               gen.BaseURL(r.Host) + endpointPath(gen, r),
		ResourceName:           "MCP Gateway",
		BearerMethodsSupported: []string{"header"},
		ScopesSupported:        scopesOf(issuers),
	}
	// Clients take the first. An issuer whose keys are given may have no metadata for them to read.
	var discovered, given []string
	for _, entry := range issuers {
		if entry.JWKSURL+entry.JWKSFile == "" {
			discovered = append(discovered, entry.Issuer)
		} else if strings.HasPrefix(entry.Issuer, "http") {
			given = append(given, entry.Issuer)
		}
	}
	metadata.AuthorizationServers = slices.Concat(discovered, given)
	if ownServer {
		metadata.AuthorizationServers = []string{gen.BaseURL(r.Host)}
		metadata.ScopesSupported = nil
	}
	mcpserver.NewProtectedResourceMetadataHandler(metadata).ServeHTTP(w, r)
}

// endpointPath is that of the view which the request's route names, or else /mcp.
func endpointPath(gen *snapshot.Generation, r *http.Request) string {
	if view := chi.URLParam(r, "view"); gen.Policy.HasView(view) {
		return "/mcp/" + view
	}
	return "/mcp"
}

// scopesOf returns what clients are told to ask for: each issuer's scopes, or with none its required_scopes.
// The two can differ, as at Entra, where a client asks for api://APP/mcp and the token says mcp.
func scopesOf(issuers []config.Issuer) []string {
	var scopes []string
	for _, entry := range issuers {
		if entry.Scopes == nil {
			scopes = append(scopes, entry.RequiredScopes...)
		}
		scopes = append(scopes, entry.Scopes...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// scopesToAskFor is for a token that lacks a scope: the issuer's scopes, and each required one that they do not stand for.
func scopesToAskFor(issuers []config.Issuer, refusal *issuer.Forbidden) []string {
	var scopes []string
	for _, entry := range issuers {
		if entry.Issuer == refusal.Caller.Source {
			scopes = slices.Clone(entry.Scopes)
		}
	}
	for _, required := range refusal.Scopes {
		standsFor := func(scope string) bool { return scope == required || strings.HasSuffix(scope, "/"+required) }
		if !slices.ContainsFunc(scopes, standsFor) {
			scopes = append(scopes, required)
		}
	}
	return scopes
}
