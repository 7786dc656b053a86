package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const gatedWrites = "tools: {overrides: {write: {approval: always}}}, approval: {wait: 0}"

// metricOf returns a metric that has no labels, or -1.
func metricOf(t *testing.T, opsURL, name string) float64 {
	body := mcptest.NewBrowser(t, "").Open(opsURL + "/metrics").Body
	match := regexp.MustCompile(`(?m)^mcp_gateway_` + name + ` (\S+)$`).FindStringSubmatch(body)
	if match == nil {
		return -1
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

// runApproved has a write approved with the command, and repeats it.
func runApproved(t *testing.T, c *mcptest.Client, config string) {
	t.Helper()
	pending := c.Call("up__write", `{"tag":"ran"}`)
	id := regexp.MustCompile(`/console/approvals/(\w+)`).FindStringSubmatch(pending.Text())
	if id == nil {
		t.Fatalf("no request for approval: %+v", pending)
	}
	token, _ := os.ReadFile(filepath.Join(filepath.Dir(config), "state", "admin_token"))
	expect(t, mcptest.GatewayEnv(config), []string{"approvals", "approve", id[1], "--token", strings.TrimSpace(string(token))}, 0)
	if got := c.Call("up__write", `{"tag":"ran"}`); got.Text() != "ran" {
		t.Errorf("the approved call: %+v", got)
	}
}

// fullPipe returns a pipe that takes nothing more, and that blocks as an inherited one does.
func fullPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(r.Close(), w.Close()) })
	size, _ := unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)
	if _, err := w.Write(bytes.Repeat([]byte("\n"), size)); err != nil {
		t.Fatal(err)
	}
	return r, w
}

func TestAStalledOrClosedStdoutAndStderrHoldNothingUp(t *testing.T) {
	for _, state := range []string{"stalled", "closed"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			up := mcptest.Start(t, "http", mcptest.Options{Modern: true})
			config := configFile(t, "data_dir: state\naudit: {path: '-'}\nmcp_servers: {up: {%s, %s}}", up.Config, gatedWrites)
			dir, ops := filepath.Join(filepath.Dir(config), "state"), "127.0.0.1:"+mcptest.FreePort(t)
			reader, pipe := fullPipe(t)
			if state == "closed" {
				_ = reader.Close()
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, binary, "serve")
			cmd.Env = append(mcptest.GatewayEnv(config), "MCP_GATEWAY_OPS_LISTEN="+ops)
			cmd.Stdout, cmd.Stderr = pipe, pipe
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			var url []byte
			mcptest.Eventually(t, "it listens", func() bool {
				url, _ = os.ReadFile(filepath.Join(dir, "url"))
				return url != nil
			})

			runApproved(t, mcptest.Client{URL: strings.TrimSpace(string(url)) + "/mcp", Modern: true}.Connect(t), config)
			counters := []string{"audit_write_failures_total"}
			if state == "closed" {
				counters = append(counters, "audit_stdout_lines_dropped_total", "log_lines_dropped_total")
			}
			for _, name := range counters {
				mcptest.Eventually(t, name, func() bool { return metricOf(t, "http://"+ops, name) > 0 })
			}
			_ = cmd.Process.Signal(syscall.SIGTERM)
			if err := cmd.Wait(); err != nil {
				t.Errorf("the shutdown: %v", err)
			}
			if trail, _ := os.ReadFile(filepath.Join(dir, "audit.jsonl")); !bytes.Contains(trail, []byte(`"event":"call"`)) {
				t.Errorf("the file has %s", trail)
			}
		})
	}
}

func TestAFullDiskRefusesOnlyGatedCallsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{Modern: true})
	config := configFile(t, "data_dir: state\nmcp_servers: {up: {%s, %s}}", up.Config, gatedWrites)
	dir := filepath.Join(filepath.Dir(config), "state")
	// With this limit, no file can take a byte.
	full := mcptest.WriteFile(t, t.TempDir(), "full", "ulimit -S -f 0; exec "+binary+" serve")
	serve := func() *mcptest.Gateway {
		cmd := exec.CommandContext(context.Background(), "sh", full)
		cmd.Env = mcptest.GatewayEnv(config)
		g := &mcptest.Gateway{Program: mcptest.Launch(t, cmd)}
		g.URL, g.OpsURL = g.Await(t, `"url":"(\S+?)"`), g.Await(t, `"ops_url":"(\S+?)"`)
		return g
	}
	limit := func(g *mcptest.Gateway, size uint64) {
		if err := unix.Prlimit(g.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	degradeAndRecover := func(g *mcptest.Gateway, c *mcptest.Client) {
		t.Helper()
		read, write := c.Call("up__read", `{"tag":"ran"}`), c.Call("up__write", "{}")
		if read.Text() != "ran" || write.Reason() != "unavailable" || metricOf(t, g.OpsURL, "store_up") != 0 {
			t.Errorf("on a full disk, a read got %+v and a gated write %+v", read, write)
		}
		limit(g, unix.RLIM_INFINITY)
		mcptest.Eventually(t, "it recovers", func() bool {
			_, err := os.Stat(filepath.Join(dir, "url"))
			return err == nil && metricOf(t, g.OpsURL, "store_up") == 1
		})
		runApproved(t, c, config)
	}

	first := serve()
	c := mcptest.Client{URL: first.URL}.Connect(t)
	degradeAndRecover(first, c)
	limit(first, 0)
	degradeAndRecover(first, c)
	_ = first.Cmd.Process.Signal(syscall.SIGTERM)
	<-first.Done
	if trail, _ := os.ReadFile(filepath.Join(dir, "audit.jsonl")); bytes.Count(trail, []byte(`"tool":"read"`)) != 2 {
		t.Errorf("the trail lacks a read: %s", trail)
	}
	if lines := strings.Count(first.Output(), "the state file cannot be written"); lines != 2 {
		t.Errorf("%d lines for two outages", lines)
	}

	// The session outlasts the restart only if the key that was made on a full disk has been saved.
	second := serve()
	c.URL = second.URL
	degradeAndRecover(second, c)
}

func TestWhenAnOwnerFreezesAReadIsRetriedAndAWriteIsNot(t *testing.T) {
	t.Parallel()
	up, valkey := mcptest.Start(t, "http", mcptest.Options{}), mcptest.StartValkey(t)
	serve := func() *mcptest.Gateway {
		config := configFile(t, "admin_token: the-admin\nsecret_keys: %032d\nstore: {url: %q}\nmcp_servers: {up: {%s}}", 0, valkey.URL, up.Config)
		return mcptest.Serve(t, binary, config, "MCP_GATEWAY_LISTEN=127.0.0.1:"+mcptest.FreePort(t))
	}
	owner, other := serve(), serve()
	c := mcptest.Client{URL: owner.URL}.Connect(t)
	c.Call("up__state", `{"set":"the owner's"}`)
	c.URL = other.URL
	if got := c.Call("up__state", "{}"); got.Text() != "the owner's" {
		t.Fatalf("before the freeze: %+v", got)
	}
	stream, latch := c.Listen(""), filepath.Join(t.TempDir(), "open")
	read, write := make(chan mcptest.Response, 1), make(chan mcptest.Response, 1)
	go func() { read <- c.Call("up__read", `{"tag":"ran","until":"`+latch+`"}`) }()
	go func() { write <- c.Call("up__write", `{"tag":"ran","until":"`+latch+`"}`) }()
	mcptest.Eventually(t, "both are upstream", func() bool { return len(up.Received("tools/call")) == 4 })

	_ = owner.Cmd.Process.Signal(syscall.SIGSTOP)
	defer func() { _ = owner.Cmd.Process.Signal(syscall.SIGCONT) }()
	if got := c.Call("up__write", `{"tag":"given up"}`); got.Reason() != "outcome_unknown" {
		t.Errorf("a write to the frozen owner: %+v", got)
	}
	other.Await(t, "a replica has stopped answering")
	mcptest.WriteFile(t, filepath.Dir(latch), "open", "")
	select {
	case <-stream.Done:
	case <-time.After(10 * time.Second): // the owner's silence alone would take 20 s more
		t.Error("the forwarded stream is still open")
	}
	if got := <-read; got.Text() != "ran" {
		t.Errorf("the read: %+v", got)
	}
	if got := <-write; got.Reason() != "outcome_unknown" {
		t.Errorf("the write: %+v", got)
	}
	if calls, replicas := len(up.Received("tools/call")), metricOf(t, other.OpsURL, "replicas"); calls != 5 || replicas != 1 {
		t.Errorf("%d calls upstream, and %v replicas", calls, replicas)
	}

	c.Call("up__state", `{"set":"the other's"}`)
	_ = owner.Cmd.Process.Signal(syscall.SIGCONT)
	c.URL = owner.URL
	mcptest.Eventually(t, "the thawed replica passes calls on", func() bool { return c.Call("up__state", "{}").Text() == "the other's" })
	for _, call := range up.Received("tools/call") {
		if strings.Contains(call.Body, "given up") {
			t.Error("the thawed replica ran a write that its client had been told to check on")
		}
	}
}
