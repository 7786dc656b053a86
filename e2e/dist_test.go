//go:build e2e && linux

package e2e

import (
	"os/exec"
	"runtime"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestAnArchiveRunsWhereverItIsUnpacked(t *testing.T) {
	t.Parallel()
	dist, elsewhere := t.TempDir(), t.TempDir()
	name := "mcp-gateway_v9.8.7_linux_" + runtime.GOARCH
	output(t, exec.CommandContext(t.Context(), "make", "-C", "..", "dist", "DIST="+dist, "VERSION=v9.8.7", "PLATFORMS=linux/"+runtime.GOARCH))
	verify := exec.CommandContext(t.Context(), "sha256sum", "--check", "checksums.txt")
	verify.Dir = dist
	contains(t, "the verdict", output(t, verify), name+".tar.gz: OK")
	output(t, exec.CommandContext(t.Context(), "tar", "-xzf", dist+"/"+name+".tar.gz", "-C", elsewhere))

	binary := elsewhere + "/" + name + "/gateway"
	contains(t, "the version", output(t, exec.CommandContext(t.Context(), binary, "version")), "mcp-gateway v9.8.7 ")
	servesByItself(t, binary)
}

func TestGoInstallGivesABinaryThatRunsByItself(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/gateway")
	install.Dir, install.Env = "..", append(install.Environ(), "GOBIN="+bin)
	output(t, install)
	servesByItself(t, bin+"/gateway")
}

// servesByItself has a binary serve a call and the console while the checkout is hidden from it.
func servesByItself(t *testing.T, binary string) {
	t.Helper()
	upstream := mcptest.Start(t, "http", mcptest.Options{Modern: true})
	config := mcptest.WriteFile(t, t.TempDir(), "config.yaml", "startup_wait: 60\nmcp_servers: {up: {"+upstream.Config+"}}")
	cmd := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", `mount -t tmpfs none "$(dirname "$PWD")" && cd / && exec "$0" serve`, binary)
	cmd.Env = mcptest.GatewayEnv(config)
	g := &mcptest.Gateway{Program: mcptest.Launch(t, cmd), Config: config}
	g.URL = g.Await(t, `"url":"(\S+?)"`)

	contains(t, "the result", mcptest.Client{URL: g.URL, Modern: true}.Connect(t).Call("up__read", `{"tag":"served"}`).Text(), "served")
	style := mcptest.NewBrowser(t, "").Open(g.Await(t, `"url":"(\S+?)/mcp"`) + "/console/static/console.css")
	contains(t, "the console's style sheet", style.Header.Get("Content-Type"), "text/css")
}
