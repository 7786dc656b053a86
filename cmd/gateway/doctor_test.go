//go:build unix

package main

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestTheDoctorShowsWhatEachOverridePatternMatches(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{})
	config := configFile(t, `mcp_servers:
  open: {%[1]s, tools: {overrides: {"t*": {approval: always}, "drop_*": {approval: always}}}}
  reader: {%[1]s, trust: read_only, tools: {overrides: {"ech?": {read_only: false}}}}`, up.Config)
	expect(t, mcptest.GatewayEnv(config), words("check --connect"), 0,
		"pattern t* matches task, touch\n", "needs approval: task, touch\n", "pattern drop_* matches no tool",
		"pattern ech? matches echo, which trust: read_only hides")
}
