//go:build unix

package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

var binary string

func TestMain(m *testing.M) {
	mcptest.ServeIfChild()
	dir, err := os.MkdirTemp("", "gateway-test")
	if err == nil {
		binary, err = mcptest.Build(dir, "cmd/gateway")
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func configFile(t *testing.T, format string, args ...any) string {
	return mcptest.WriteFile(t, t.TempDir(), "config.yaml", "startup_wait: 60\n"+fmt.Sprintf(format, args...))
}

// expect runs a command, and checks its exit status and that its output has the parts.
func expect(t *testing.T, env, args []string, status int, parts ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = env
	output, _ := cmd.CombinedOutput()
	missing := slices.DeleteFunc(parts, func(part string) bool { return strings.Contains(string(output), part) })
	if cmd.ProcessState.ExitCode() != status || len(missing) > 0 {
		t.Errorf("%q: %v, want %d; missing %q in:\n%s", args, cmd.ProcessState, status, missing, output)
	}
	return string(output)
}

func words(line string) []string { return strings.Fields(line) }

func TestTheExampleConfigRunsFromAClone(t *testing.T) {
	t.Parallel()
	example, _ := filepath.Abs("../../config.example.yaml")
	state := []string{"XDG_STATE_HOME=" + t.TempDir(), "MCP_GATEWAY_STARTUP_WAIT=300"}
	g := mcptest.Serve(t, binary, example, state...)
	g.Await(t, "claude mcp add --transport http gateway "+g.URL)
	env := append(mcptest.GatewayEnv(example), state...)
	expect(t, env, words("tools"), 0, "clock__now", "notes__add")
	expect(t, env, words(`call notes__add {"text":"milk"}`), 0, "Saved note 1.")
	expect(t, env, words("call notes__list"), 0, "1. milk")
	expect(t, env, words(`call clock__now {"zone":"Nowhere/Else"}`), 1, "unknown time zone")
}

func TestMistakesExitWithTwoAndFailuresWithOne(t *testing.T) {
	t.Parallel()
	broken := mcptest.GatewayEnv(configFile(t, "mcp_servers:\n  a: {comand: x}"))
	for _, command := range []string{"check", "serve"} {
		expect(t, broken, words(command), 2, "config.yaml:3", `did you mean "command"?`)
	}
	expect(t, mcptest.GatewayEnv(configFile(t, "mcp_servers: {a: {url: '${NO_SUCH_URL}'}}")), words("check"), 2, "NO_SUCH_URL")
	expect(t, mcptest.GatewayEnv(configFile(t, "mcp_servers: {a: {url: 'https://a', ssl_verify: flase}}")), words("check"), 2, "ssl_verify")
	good := mcptest.GatewayEnv(configFile(t, "mcp_servers: {a: {command: x}}"))
	expect(t, good, words("check"), 0, "1 server")
	expect(t, good, words("version"), 0, "2026-07-28")
	expect(t, good, words("check --config nowhere.yaml"), 2, "nowhere.yaml")
	expect(t, good, words("serve --listen 0.0.0.0:0"), 2, "needs authentication")
	for _, line := range []string{"frobnicate", "call", "tools --colour", "call tool [1]"} {
		expect(t, good, words(line), 2)
	}
	expect(t, good, words("status --url http://127.0.0.1:1"), 1, "cannot reach")
	expect(t, good, words("tools --url http://127.0.0.1:1"), 1, "cannot reach")
}

func TestCommandsFindARunningGatewayThroughItsConfig(t *testing.T) {
	t.Parallel()
	certificate, up := mcptest.NewCertificate(t), mcptest.Start(t, "http", mcptest.Options{})
	g := mcptest.Serve(t, binary, configFile(t, `tls: {cert: %q, key: %q}
auth: {api_keys: [{subject: alice, key: alice-key}]}
mcp_servers:
  up: {%s}
  broken: {command: sh, args: [-c, "printf 'no \\033[2Jdatabase\\n' >&2; exit 4"], reconnect: {initial_retries: 0}}`, certificate.CertFile, certificate.BothFile, up.Config))
	env := mcptest.GatewayEnv(g.Config)
	expect(t, env, words(`call up__raw --json {"result":{"content":[{"type":"new"}],"structuredContent":{"n":9007199254740993}}}`), 0, "9007199254740993")
	expect(t, env, words("tools --json --token alice-key"), 0, `"name": "up__echo"`)
	expect(t, env, words("tools --token wrong"), 1, "--token")
	expect(t, env, words("status --token alice-key"), 1, "admin token")
	if output := expect(t, env, words("status"), 0, "legacy (2025-11-25)", "parked", "exit status 4", "database", "next retry in"); strings.Contains(output, "\x1b") {
		t.Error("an upstream's escape sequence reached the terminal")
	}
	expect(t, env, words("reconnect up"), 0, "up is connected")
	expect(t, env, words("reconnect broken"), 1, "exit status 4")
	expect(t, env, words("reconnect nothing"), 1, "no server named nothing")
	expect(t, env, words("serve"), 1, "already running")

	secure := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: certificate.Pool}, ForceAttemptHTTP2: true}
	defer secure.CloseIdleConnections()
	c := mcptest.Client{URL: g.URL, HTTP: secure, Header: http.Header{"Authorization": {"Bearer alice-key"}}}.Connect(t)
	if got := c.Call("up__notify", `{"tag":"ok","send":[{"jsonrpc":"2.0","method":"x"}]}`); got.Text() != "ok" || len(got.Interim) != 1 {
		t.Errorf("a stream over HTTP/2: %+v", got)
	}
}

func TestChangedFilesAreReloaded(t *testing.T) {
	t.Parallel()
	up, dir := mcptest.Start(t, "http", mcptest.Options{Tools: []string{mcptest.Tool("t")}}), t.TempDir()
	text := func(name string) string {
		return fmt.Sprintf("data_dir: state\nmcp_servers: {%s: {%s, headers: {X-Key: '${file:key}'}}}\n", name, up.Config)
	}
	// As Kubernetes mounts a ConfigMap: the file is a link through ..data, and ..data is replaced.
	mount := func(name string) {
		edition := t.TempDir()
		mcptest.WriteFile(t, edition, "config.yaml", text(name))
		if err := errors.Join(os.Symlink(edition, dir+"/..new"), os.Rename(dir+"/..new", dir+"/..data")); err != nil {
			t.Fatal(err)
		}
	}
	mount("first")
	path := filepath.Join(dir, "config.yaml")
	_ = os.Symlink("..data/config.yaml", path)
	mcptest.WriteFile(t, dir, "key", "old-key\n")
	g := mcptest.Serve(t, binary, path)
	c := mcptest.Client{URL: g.URL}.Connect(t)
	awaitTool := func(name string) {
		t.Helper()
		mcptest.Eventually(t, name, func() bool { return slices.Equal(c.Names(), []string{name + "__t"}) })
	}
	awaitTool("first")
	_ = g.Cmd.Process.Signal(syscall.SIGHUP)
	g.Await(t, "config reloaded")

	mount("swapped")
	awaitTool("swapped")
	_ = os.Remove(path)
	g.Await(t, "cannot read the config")
	mcptest.WriteFile(t, dir, "config.yaml", "data_dir: state\nmcp_servers: [unclosed")
	g.Await(t, `config\.yaml:\d`)
	expect(t, mcptest.GatewayEnv(path), words("status"), 0, "The config was refused", "swapped")
	mcptest.WriteFile(t, dir, "config.yaml", "")
	g.Await(t, "is empty")
	awaitTool("swapped")
	mcptest.WriteFile(t, dir, "config.yaml", text("recreated"))
	awaitTool("recreated")

	mcptest.WriteFile(t, dir, "key", "new-key\n")
	mcptest.Eventually(t, "the new key is sent", func() bool {
		if got := c.Call("recreated__t", "{}"); got.Text() == "" || got.Reason() != "" {
			t.Fatalf("during the rotation: %+v", got)
		}
		calls := up.Received("tools/call")
		return calls[len(calls)-1].Header.Get("X-Key") == "new-key"
	})
}

func pidOf(t *testing.T, c *mcptest.Client) int {
	var p mcptest.Process
	if got := c.Call("up__process", "{}"); json.Unmarshal([]byte(got.Text()), &p) != nil {
		t.Fatalf("%+v", got)
	}
	return p.PID
}

func TestSIGTERMLetsCallsFinish(t *testing.T) {
	t.Parallel()
	up, dir := mcptest.Start(t, "stdio", mcptest.Options{}), t.TempDir()
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s}}", up.Config))
	c := mcptest.Client{URL: g.URL}.Connect(t)
	child, stream, done := pidOf(t, c), c.Listen(""), make(chan string, 1)
	go func() { done <- c.Call("up__write", `{"tag":"finished","until":"`+dir+`/go"}`).Text() }()
	mcptest.Eventually(t, "the call has begun", func() bool { return len(up.Received("tools/call")) == 2 })

	_ = g.Cmd.Process.Signal(syscall.SIGTERM)
	<-stream.Done
	if ready := (mcptest.Client{URL: g.OpsURL + "/readyz", Modern: true}).Connect(t).Do(t.Context(), http.MethodGet, "", nil); ready.Status != 503 {
		t.Errorf("readyz: %+v", ready)
	}
	mcptest.WriteFile(t, dir, "go", "")
	if <-g.Done; <-done != "finished" || !g.Cmd.ProcessState.Success() || mcptest.Alive(child) {
		t.Errorf("%v; the child is alive: %v", g.Cmd.ProcessState, mcptest.Alive(child))
	}
}

func TestNothingSurvivesAKillOfTheGateway(t *testing.T) {
	t.Parallel()
	self, _ := os.Executable()
	stubborn := mcptest.Start(t, "stdio", mcptest.Options{Stubborn: true}).Config
	wrapped := strings.Replace(stubborn, mcptest.JSON(self), `sh, args: [-c, '"$$0"; true', `+mcptest.JSON(self)+`]`, 1)
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s}}", wrapped))
	grandchild := pidOf(t, mcptest.Client{URL: g.URL}.Connect(t))
	_ = g.Cmd.Process.Kill()
	mcptest.Eventually(t, "the grandchild is gone", func() bool { return !mcptest.Alive(grandchild) })
}

func TestConnectionsPastTheLimitAreToldSoUntilOneCloses(t *testing.T) {
	t.Parallel()
	g := mcptest.Serve(t, binary, configFile(t, "limits: {connections: 1}\nops_listen: 127.0.0.1:0"))
	stream := mcptest.Client{URL: g.URL}.Connect(t).Listen("")
	late := mcptest.Client{URL: g.URL, Modern: true}.Connect(t)
	if r := late.Request("tools/list", "{}"); r.Status != http.StatusServiceUnavailable || r.Reason() != "overloaded" || !strings.Contains(r.Body, "limits.connections") {
		t.Errorf("past the limit: %+v", r)
	}
	stream.Stop()
	mcptest.Eventually(t, "there is room", func() bool { return late.Request("tools/list", "{}").Status == http.StatusOK })
}
