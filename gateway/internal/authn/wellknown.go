package authn

import (
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/web"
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
	if len(issuers) == 0 {
		web.WriteError(w, http.StatusNotFound, "this gateway has no authorization server")
		return
	}
	metadata := mcpserver.ProtectedResourceMetadataConfig{
		Resource:               gen.BaseURL(r.Host) + endpointPath(gen, r),
		ResourceName:           "MCP Gateway",
		BearerMethodsSupported: []string{"header"},
		ScopesSupported:        scopesOf(issuers),
	}
	for _, issuer := range issuers {
		metadata.AuthorizationServers = append(metadata.AuthorizationServers, issuer.Issuer)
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

func scopesOf(issuers []config.Issuer) []string {
	var scopes []string
	for _, issuer := range issuers {
		scopes = append(scopes, issuer.Scopes...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}
