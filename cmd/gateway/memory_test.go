//go:build unix

package main

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestServeSizesItsBudgetForGOMEMLIMIT(t *testing.T) {
	t.Parallel()
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {}"), "GOMEMLIMIT=1GiB")
	if got := g.Await(t, `"buffered_bytes":(\d+)`); got != "268435456" {
		t.Errorf("buffered_bytes is %s, want a quarter of the limit", got)
	}

	g = mcptest.Serve(t, binary, configFile(t, "limits: {buffered_bytes: 600MiB}"), "GOMEMLIMIT=1GiB")
	g.Await(t, `(more than half of the memory limit)`)
}
