package gateway_test

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAnOverridesPatternGatesTheCallsThatItMatches(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{Tools: []string{mcptest.Tool("delete_file"), mcptest.Tool("list")}})
	c := front(t, up, `approval: {wait: 0}, tools: {overrides: {"delete_*": {approval: always}}}`).connect(client{})
	equal(t, "a match", c.Call("up__delete_file", "{}").Reason(), "approval_pending")
	equal(t, "calls sent", len(up.Received("tools/call")), 0)
	equal(t, "another tool", c.Call("up__list", "{}").Reason(), "")
}
