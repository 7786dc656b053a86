package guarded

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/config"
)

// NewPublicClient returns a client that reaches only public addresses, only by https, and follows no redirect.
func NewPublicClient() *http.Client {
	client := NewClient(config.Server{SSLVerify: "true"}) // an upstream with no address counts as a public one
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client
}
