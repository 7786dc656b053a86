//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAuditShowsWhyACallFailed(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{})
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s, capture: errors}, plain: {%[1]s}}", up.Config))
	env := mcptest.GatewayEnv(g.Config)
	for _, tool := range []string{"up__raw", "plain__raw"} {
		expect(t, env, []string{"call", tool, `{"result":{"content":[{"type":"text","text":"disk\n\u001b[2Jfull"}],"isError":true}}`}, 1)
	}
	output := expect(t, env, words("audit --server up"), 0, "ERROR", "disk", "full", "mcp-gateway-cli")
	if strings.Contains(output, "\x1b") || strings.Contains(output, "capture") {
		t.Errorf("the table has an escape sequence, or a hint that does not apply: %q", output)
	}
	expect(t, env, words("audit --server plain"), 0, "tool_error", "set capture: errors")
}
