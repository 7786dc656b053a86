//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// scored returns the scenarios that the suite requires of a revision.
func scored(t *testing.T, revision string) (required struct{ Server, Client []string }) {
	must(0, yaml.Unmarshal(must(os.ReadFile(tools+"/node_modules/@modelcontextprotocol/conformance/requirements/"+revision+".yaml"))(t), &required))(t)
	return required
}

func conformance(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "conformance", args...)
	cmd.Dir = t.TempDir()
	return output(t, cmd)
}

func TestConformanceOfTheServerSide(t *testing.T) {
	testServerScenarios(t, func(t *testing.T, config string) string { return serve(t, "%s", config).URL })
}

func testServerScenarios(t *testing.T, start func(t *testing.T, config string) (url string)) {
	for revision, want := range map[string]int{mcptest.Legacy: 30, mcptest.Modern: 37} {
		t.Run(revision, func(t *testing.T) {
			stateless := map[bool]string{true: "-stateless", false: "-stateless=false"}[revision == mcptest.Modern]
			url := start(t, "mcp_servers: {reference: {prefix: '', url: "+listening(t, "everything-server", "-http=127.0.0.1:PORT", stateless)+"}}")
			summary, passed := conformance(t, "server", "--url", url, "--requirements", revision), 0
			for _, scenario := range scored(t, revision).Server {
				if regexp.MustCompile(`✓ ` + scenario + `: \d+ passed, 0 failed`).MatchString(summary) {
					passed++
				}
			}
			if passed != want {
				t.Errorf("%d of %d scenarios passed:\n%s", passed, want, summary[strings.LastIndex(summary, "SUMMARY")+1:])
			}
		})
	}
}

func TestConformanceOfTheClientSide(t *testing.T) {
	run := func(scenario string, args ...string) {
		t.Run(strings.Join(append(args, scenario), " "), func(t *testing.T) {
			t.Parallel()
			conformance(t, append([]string{"client", "--command", built + "/driver", "--scenario", scenario}, args...)...)
		})
	}
	for revision, want := range map[string]int{mcptest.Legacy: 18, mcptest.Modern: 32} {
		scenarios := scored(t, revision).Client
		if len(scenarios) != want {
			t.Errorf("%s has %d scenarios", revision, len(scenarios))
		}
		for _, scenario := range scenarios {
			run(scenario, "--spec-version", revision)
		}
	}
	run("auth/client-credentials-basic")
	run("auth/client-credentials-jwt")
}
