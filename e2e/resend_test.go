//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// The TypeScript client takes -32020 for a header mismatch, and sends the call again.
func TestALegacyUpstreamsErrorDoesNotMakeAClientResendAWrite(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{})
	g := serve(t, "mcp_servers: {up: {%s}}", up.Config)
	const calls = `[{"name":"up__raw","arguments":{"error":{"code":-32020,"message":"its own error"}}}]`
	said, _ := script(t, "clients/client.ts", g.URL, "new", calls).CombinedOutput()
	contains(t, "the client's error", string(said), "its own error", "originalCode: -32020")
	if sent := len(up.Received("tools/call")); sent != 1 {
		t.Errorf("the write ran %d times", sent)
	}
}
