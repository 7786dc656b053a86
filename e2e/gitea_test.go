//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const giteaPassword = "a-made-up-password"

// gitea is a real OpenID provider that registers no clients. Its user alice owns the organisation eng, and so is in that group.
type gitea struct{ url, dir string }

func startGitea(t *testing.T) gitea {
	port := nextPort()
	// Not t.TempDir, whose parent another user cannot enter.
	g := gitea{url: "http://127.0.0.1:" + port, dir: must(os.MkdirTemp("", "gitea"))(t)}
	t.Cleanup(func() { _ = os.RemoveAll(g.dir) })
	ini := mcptest.WriteFile(t, g.dir, "app.ini", fmt.Sprintf(`[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[log]
LEVEL = Warn
`, port, g.url))
	if isRealRoot(t) {
		must(0, os.Chown(g.dir, nobody, nobody))(t)
		must(0, os.Chown(ini, nobody, nobody))(t)
	}
	output(t, g.command(t, "migrate"))
	output(t, g.command(t, "admin", "user", "create", "--username", "alice", "--email", "alice@corp.test",
		"--password", giteaPassword, "--must-change-password=false"))
	mcptest.Launch(t, g.command(t, "web"))
	awaitPort(t, port)
	g.post(t, "orgs", `{"username":"eng"}`)
	return g
}

const nobody = 65534

// isRealRoot is false for an ordinary user who is root only within the tests' user namespace.
func isRealRoot(t *testing.T) bool {
	return strings.Contains(string(must(os.ReadFile("/proc/self/uid_map"))(t)), "4294967295")
}

// command runs Gitea as an ordinary user, as it demands.
func (g gitea) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), "gitea",
		append([]string{"--work-path", g.dir, "--config", g.dir + "/app.ini"}, args...)...)
	cmd.Dir = g.dir
	cmd.Env = []string{"HOME=" + g.dir, "USER=nobody", "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if !isRealRoot(t) {
		ids := []syscall.SysProcIDMap{{ContainerID: nobody, Size: 1}}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	}
	return cmd
}

// post calls Gitea's API as alice.
func (g gitea) post(t *testing.T, path, body string) string {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/api/v1/"+path, strings.NewReader(body)))(t)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("alice", giteaPassword)
	page := roundTrip(t, request)
	if page.Status != http.StatusCreated {
		t.Fatalf("Gitea's %s: %d %s", path, page.Status, page.Body)
	}
	return page.Body
}

// consentAndSignIn starts at the gateway's consent page, and passes those of Gitea's pages that it is shown.
func (b browser) consentAndSignIn() {
	b.t.Helper()
	b.follow("#allow")
	if b.has("#user_name") {
		b.do(chromedp.SendKeys(chromedp.CSS("#user_name"), "alice"), chromedp.SendKeys(chromedp.CSS("#password"), giteaPassword))
		b.follow("form button.primary")
	}
	if b.has("#authorize-app") {
		b.follow("#authorize-app")
	}
}
