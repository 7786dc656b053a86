package authn

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/snapshot"
)

const apiKeyHeader = "X-Api-Key"

// adoptAPIKey turns a request's X-API-Key into its Authorization, which is the one place where forwarding to
// another replica, subscriptions and redaction look for a credential. If a server forwards the header, its
// value is that server's secret and no credential of the gateway's.
func adoptAPIKey(gen *snapshot.Generation, header http.Header) {
	values := header[apiKeyHeader]
	if len(values) == 0 || len(header["Authorization"]) > 0 || forwardsAPIKey(gen) {
		return
	}
	for _, value := range values {
		header.Add("Authorization", "Bearer "+value)
	}
	delete(header, apiKeyHeader)
}

func forwardsAPIKey(gen *snapshot.Generation) bool {
	isAPIKey := func(name string) bool { return strings.EqualFold(name, apiKeyHeader) }
	for _, server := range gen.Servers {
		if slices.ContainsFunc(server.Config.ForwardHeaders, isAPIKey) {
			return true
		}
	}
	return false
}

// explainIgnoredAPIKey adds to a failure that the request's X-API-Key was not adopted.
func explainIgnoredAPIKey(err error, header http.Header) error {
	if errors.Is(err, auth.ErrNoCredential) && len(header[apiKeyHeader]) > 0 {
		return fmt.Errorf("%w. X-API-Key does not count here, because a server has it in forward_headers", err)
	}
	return err
}
