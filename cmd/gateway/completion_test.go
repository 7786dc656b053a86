//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestTheShellCompletesServersAndTools(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{})
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s}}", up.Config))
	env := mcptest.GatewayEnv(g.Config)
	mcptest.Client{URL: g.URL}.Connect(t).Names()
	for _, shell := range words("bash zsh fish powershell") {
		expect(t, env, []string{"completion", shell}, 0, "__complete")
	}
	for line, want := range map[string]string{"reconnect u": "up", "pins diff u": "up", "audit --server u": "up", "call up__ech": "up__echo"} {
		if output := expect(t, env, words("__complete "+line), 0); !strings.HasPrefix(output, want+"\n") {
			t.Errorf("%s: %q, want %s", line, output, want)
		}
	}
}

func TestSchemaPrintsTheOneInTheDocs(t *testing.T) {
	t.Parallel()
	if want, err := os.ReadFile("../../docs/config.schema.json"); err != nil || expect(t, nil, words("schema"), 0) != string(want) {
		t.Errorf("they differ: %v", err)
	}
}
