package mcptest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Build compiles a package of this module into dir, and returns the binary's path.
func Build(dir, pkg string) (string, error) {
	path := filepath.Join(dir, filepath.Base(pkg))
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-o", path,
		"github.com/mcpgateway/mcp-gateway/"+pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as in a release
	output, err := build.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return path, nil
}

// Program is a process that a test started, and that ends with the test.
type Program struct {
	Cmd *exec.Cmd
	// Done is closed when it has exited.
	Done chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Launch starts a command.
func Launch(t testing.TB, cmd *exec.Cmd) *Program {
	t.Helper()
	p := &Program{Cmd: cmd, Done: make(chan struct{})}
	cmd.Stdout = p
	cmd.Stderr = p
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.Done)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		<-p.Done
		if t.Failed() {
			output := p.Output()
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-4000):])
		}
	})
	return p
}

func (p *Program) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output is its stdout and stderr so far.
func (p *Program) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits for output that matches a pattern, and returns the pattern's last group.
func (p *Program) Await(t testing.TB, pattern string) string {
	t.Helper()
	expr := regexp.MustCompile(pattern)
	Eventually(t, pattern, func() bool {
		select {
		case <-p.Done:
			return true
		default:
			return expr.MatchString(p.Output())
		}
	})
	match := expr.FindStringSubmatch(p.Output())
	if match == nil {
		t.Fatalf("it exited without saying %s", pattern)
	}
	return match[len(match)-1]
}

// Gateway is the real binary, serving.
type Gateway struct {
	*Program
	Config, URL, OpsURL string
}

// GatewayEnv is an environment in which the binary takes free ports and keeps its state beside the test's files.
func GatewayEnv(config string) []string {
	return append(os.Environ(), "MCP_GATEWAY_CONFIG="+config, "XDG_STATE_HOME="+filepath.Dir(config),
		"MCP_GATEWAY_LISTEN=127.0.0.1:0", "MCP_GATEWAY_OPS_LISTEN=127.0.0.1:0")
}

// WriteFile writes a file, and returns its path.
func WriteFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Serve runs "gateway serve" on a config file.
func Serve(t testing.TB, binary, config string, env ...string) *Gateway {
	t.Helper()
	cmd := exec.CommandContext(context.Background(), binary, "serve")
	cmd.Env = append(GatewayEnv(config), env...)
	g := &Gateway{Program: Launch(t, cmd), Config: config}
	g.URL = g.Await(t, `"url":"(\S+?)"`)
	g.OpsURL = g.Await(t, `"ops_url":"(\S+?)"`)
	return g
}
