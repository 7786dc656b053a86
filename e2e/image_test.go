//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// imageStore is a directory in which buildah keeps everything.
type imageStore string

func (s imageStore) buildah(args ...string) *exec.Cmd {
	dir := string(s)
	cmd := exec.CommandContext(context.Background(), "buildah",
		append([]string{"--root", dir + "/root", "--runroot", dir + "/run", "--storage-driver", "vfs"}, args...)...)
	cmd.Env = append(cmd.Environ(), "BUILDAH_ISOLATION=chroot", "TMPDIR="+dir)
	return cmd
}

// standIns makes the base images, since none can be pulled, and returns the build flags that use them.
// The builder borrows this machine's Go and its caches. The example server clock plays npx and uvx.
func (s imageStore) standIns(t *testing.T) (flags []string) {
	t.Helper()
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", dir, "../examples/clock")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	output(t, build)
	mcptest.WriteFile(t, dir, "roots", "the builder's roots")
	output(t, exec.CommandContext(t.Context(), "cp", goEnv(t, "GOROOT")+"/lib/time/zoneinfo.zip", dir))
	for name, steps := range map[string]string{
		"GO": "COPY roots /etc/ssl/certs/ca-certificates.crt\nCOPY zoneinfo.zip /usr/local/go/lib/time/\nWORKDIR /tmp\n" +
			"ENV GOCACHE=/cache GOMODCACHE=/modules GOPROXY=off",
		"NODE":   "COPY clock /usr/local/bin/npx",
		"UV":     "COPY clock /uv\nCOPY clock /uvx",
		"PYTHON": "WORKDIR /tmp\nENV PATH=/usr/local/bin",
	} {
		tag := "stand-in-" + strings.ToLower(name)
		output(t, s.buildah("build", "--tag", tag, "--file", mcptest.WriteFile(t, dir, name, "FROM scratch\n"+steps), dir))
		flags = append(flags, "--build-arg", name+"_IMAGE="+tag)
	}
	for name, path := range map[string]string{"GOROOT": "/usr/local/go", "GOCACHE": "/cache", "GOMODCACHE": "/modules"} {
		flags = append(flags, "--volume", goEnv(t, name)+":"+path)
	}
	return flags
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(output(t, exec.CommandContext(t.Context(), "go", "env", name)))
}

// build makes a container of one target, and returns it with the command that its image starts.
func (s imageStore) build(t *testing.T, flags ...string) (container string, start []string) {
	t.Helper()
	output(t, s.buildah(slices.Concat([]string{"build", "--pull-never", "--tag", "built", "--build-arg", "VERSION=v9.8.7"}, flags, []string{".."})...))
	image := mcptest.At(output(t, s.buildah("inspect", "--type", "image", "built")), "OCIv1", "config")
	var settings struct{ Entrypoint, Cmd []string }
	if err := json.Unmarshal([]byte(image), &settings); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(output(t, s.buildah("from", "--pull-never", "built"))), append(settings.Entrypoint, settings.Cmd...)
}

// serve runs a container on the image's own ports, and returns a client of it.
func (s imageStore) serve(t *testing.T, container string, start []string, servers string) *mcptest.Client {
	t.Helper()
	config := mcptest.WriteFile(t, t.TempDir(), "config.yaml", "startup_wait: 60\nauth: {anonymous: true}\nmcp_servers: "+servers)
	if err := os.Chmod(config, 0o644); err != nil {
		t.Fatal(err)
	}
	run := s.buildah(append([]string{"run", "--volume", config + ":/etc/mcp-gateway/config.yaml:ro", container, "--"}, start...)...)
	mcptest.Launch(t, run).Await(t, `"ops_url":"http://127.0.0.1:8081"`)

	root := strings.TrimSpace(output(t, s.buildah("mount", container)))
	owned := output(t, exec.CommandContext(t.Context(), "find", root, "-uid", "65532", "-printf", "/%P\n"))
	contains(t, "what the image's user has written", owned, "/data/state.db")
	for path := range strings.FieldsSeq(owned) {
		if !strings.HasPrefix(path, "/data") {
			t.Errorf("%s is the gateway's, which a read-only root would not let it write", path)
		}
	}
	return mcptest.Client{URL: "http://127.0.0.1:8080/mcp", Modern: true}.Connect(t)
}

func TestTheImagesBuildAndServeACall(t *testing.T) {
	t.Parallel()
	if ids := strings.Fields(string(must(os.ReadFile("/proc/self/uid_map"))(t))); ids[2] == "1" {
		t.Skip("it takes root to run a container as the image's user")
	}
	store := imageStore(t.TempDir())
	flags := store.standIns(t)

	t.Run("default", func(t *testing.T) {
		container, start := store.build(t, flags...)
		contains(t, "the version", output(t, store.buildah("run", container, "--", start[0], "version")), "mcp-gateway v9.8.7 ")
		root := strings.TrimSpace(output(t, store.buildah("mount", container)))
		contains(t, "the CA bundle", string(must(os.ReadFile(root+"/etc/ssl/certs/ca-certificates.crt"))(t)), "the builder's roots")
		upstream := mcptest.Start(t, "http", mcptest.Options{Modern: true})
		client := store.serve(t, container, start, "{up: {"+upstream.Config+"}}")
		contains(t, "the result", client.Call("up__read", `{"tag":"served"}`).Text(), "served")
	})
	t.Run("stdio", func(t *testing.T) {
		container, start := store.build(t, append(flags, "--target", "stdio")...)
		client := store.serve(t, container, start, "{node: {command: npx}, python: {command: uvx}}")
		for _, tool := range []string{"node__now", "python__now"} {
			contains(t, tool, client.Call(tool, `{"zone":"Asia/Tokyo"}`).Text(), "+09:00")
		}
	})
}

// asProcessOne starts the gateway in a PID namespace of its own.
func asProcessOne(t *testing.T, config string) *mcptest.Program {
	t.Helper()
	cmd := exec.CommandContext(context.Background(), built+"/gateway", "serve")
	cmd.Env = mcptest.GatewayEnv(mcptest.WriteFile(t, t.TempDir(), "config.yaml", config))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	return mcptest.Launch(t, cmd)
}

// childNamed waits until a process has a child of that name.
func childNamed(t *testing.T, parent int, name string) (pid int) {
	t.Helper()
	mcptest.Eventually(t, "it has a child named "+name, func() bool {
		for _, path := range must(filepath.Glob("/proc/[0-9]*/status"))(t) {
			status, _ := os.ReadFile(path)
			if strings.HasPrefix(string(status), "Name:\t"+name+"\n") && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
				pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(path)))
			}
		}
		return pid != 0
	})
	return pid
}

func TestAsProcessOneItReapsOrphansAndPassesSignalsOn(t *testing.T) {
	t.Parallel()
	upstream := mcptest.Start(t, "http", mcptest.Options{Modern: true})
	p := asProcessOne(t, `startup_wait: 60
mcp_servers:
  up: {`+upstream.Config+`}
  parent: {command: sh, args: [-c, "(sleep 600 &); exec everything-server"]}`)
	client := mcptest.Client{URL: p.Await(t, `"url":"(\S+?)"`), Modern: true}.Connect(t)
	signal := func(pid int, signal syscall.Signal) {
		t.Helper()
		if err := syscall.Kill(pid, signal); err != nil {
			t.Fatal(err)
		}
	}

	orphan := childNamed(t, p.Cmd.Process.Pid, "sleep")
	signal(orphan, syscall.SIGKILL)
	mcptest.Eventually(t, "the orphan is reaped", func() bool { return syscall.Kill(orphan, 0) != nil })

	signal(p.Cmd.Process.Pid, syscall.SIGHUP)
	mcptest.Eventually(t, "the config is reloaded", func() bool {
		metrics := mcptest.NewBrowser(t, "").Open(p.Await(t, `"ops_url":"(\S+?)"`) + "/metrics")
		return strings.Contains(metrics.Body, `config_reloads_total{outcome="ok"} 1`)
	})

	dir, result := t.TempDir(), make(chan string, 1)
	go func() {
		result <- client.Call("up__write", fmt.Sprintf(`{"tag":"drained","until":%q}`, dir+"/go")).Text()
	}()
	mcptest.Eventually(t, "the call is under way", func() bool { return len(upstream.Received("tools/call")) == 1 })
	signal(p.Cmd.Process.Pid, syscall.SIGTERM)
	p.Await(t, "shutting down")
	mcptest.WriteFile(t, dir, "go", "")
	contains(t, "the call under way", <-result, "drained")
	exitsWith(t, p, 0)
}

func TestAsProcessOneItExitsAsTheGatewayDoes(t *testing.T) {
	t.Parallel()
	exitsWith(t, asProcessOne(t, "no_such_key: 1"), 2)

	p := asProcessOne(t, "startup_wait: 0")
	p.Await(t, "listening")
	if err := syscall.Kill(childNamed(t, p.Cmd.Process.Pid, "gateway"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	exitsWith(t, p, 128+int(syscall.SIGKILL))
}

func exitsWith(t *testing.T, p *mcptest.Program, want int) {
	t.Helper()
	if <-p.Done; p.Cmd.ProcessState.ExitCode() != want {
		t.Errorf("it ended with %v; want status %d", p.Cmd.ProcessState, want)
	}
}
