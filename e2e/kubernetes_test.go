//go:build e2e && linux

package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// The config is the guide's own, with only its addresses and paths replaced.
func TestAServiceAccountsTokenIsAdmitted(t *testing.T) {
	t.Parallel()
	c, up := startCluster(t), mcptest.Start(t, "http", mcptest.Options{})
	kubectl := func(args string) string {
		return strings.TrimSpace(output(t, c.command("kubectl", strings.Fields(args)...)))
	}
	kubectl("create namespace agents")
	for _, account := range []string{"gateway -n tools", "triage -n tools", "triage -n agents", "other -n agents"} {
		kubectl("create serviceaccount " + account)
	}
	guide := must(os.ReadFile("../docs/providers/kubernetes.md"))(t)
	g := serve(t, "%s", strings.NewReplacer(
		"https://kubernetes.default.svc/", kubectl("config view -o jsonpath={.clusters[0].cluster.server}")+"/",
		"/var/run/cluster/ca.crt", kubectl("config view -o jsonpath={.clusters[0].cluster.certificate-authority}"),
		"/var/run/cluster/token", mcptest.WriteFile(t, t.TempDir(), "token", kubectl("create token gateway -n tools")),
		`url: "https://tickets.example.com/mcp"`, up.Config,
	).Replace(string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(guide)[1])))

	type outcome struct {
		Status int
		Ran    bool
	}
	for account, want := range map[string]outcome{
		"triage -n agents --audience mcp-gateway": {http.StatusOK, true},
		"other -n agents --audience mcp-gateway":  {http.StatusOK, false},
		"triage -n tools --audience mcp-gateway":  {http.StatusForbidden, false},
		"triage -n agents":                        {http.StatusUnauthorized, false},
	} {
		header := http.Header{"Authorization": {"Bearer " + kubectl("create token "+account)}}
		client := mcptest.Client{URL: g.URL, Modern: true, Header: header}.Connect(t)
		got := outcome{client.Request("tools/list", "{}").Status, client.Call("tickets__read", `{"tag":"ran"}`).Text() == "ran"}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", account, got, want)
		}
	}
}
