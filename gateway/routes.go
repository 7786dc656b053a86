package gateway

import (
	"io"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/internal/api"
)

func (g *Gateway) newRouter() http.Handler {
	router := chi.NewRouter()
	// With the slash too, since a redirect would turn many clients' POST into a GET.
	router.HandleFunc("/mcp/", g.serveMCP)
	router.HandleFunc("/mcp/{view}", g.serveMCP)
	router.HandleFunc("/mcp/{view}/", g.serveMCP)
	router.Group(g.wellKnownRoutes)
	router.Route("/oauth", g.oauthRoutes)
	if g.replicas != nil {
		router.Post(replicas.NewsPath, g.replicas.ServeNews(g.hear))
	}
	router.Route("/console", g.consoleRoutes)
	router.Route("/api/v1", g.apiRoutes)
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusNotFound, api.Error{Error: "there is nothing here; the MCP endpoint is /mcp"})
	})
	return router
}

// OpsHandler serves /healthz, /readyz and /metrics, none of which takes a credential.
func (g *Gateway) OpsHandler() http.Handler {
	router := chi.NewRouter()
	router.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	router.Get("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case g.work.draining():
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !g.isReady():
			http.Error(w, "waiting for upstreams", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ready\n")
		}
	})
	router.Method(http.MethodGet, "/metrics", promhttp.HandlerFor(g.registry, promhttp.HandlerOpts{}))
	return router
}
