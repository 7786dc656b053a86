//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// fleet is three processes on one Valkey, behind a round-robin nginx that never resends a POST.
type fleet struct {
	t        *testing.T
	url      string
	config   string
	ports    []string
	replicas [3]*mcptest.Gateway
}

func startFleet(t *testing.T, config string) *fleet {
	f := &fleet{t: t, ports: []string{nextPort(), nextPort(), nextPort()}}
	f.config = fmt.Sprintf("startup_wait: 60\nadmin_token: the-admin\nsecret_keys: %032d\nstore: {url: %q}\n%s", 0, mcptest.StartValkey(t).URL, config)
	for i := range f.replicas {
		f.start(i)
	}
	dir, port := t.TempDir(), nextPort()
	path := mcptest.WriteFile(t, dir, "nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  upstream gateways { server 127.0.0.1:%s max_fails=0; server 127.0.0.1:%s max_fails=0; server 127.0.0.1:%s max_fails=0; keepalive 16; }
  server {
    listen 127.0.0.1:%s;
    location / { proxy_pass http://gateways; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $http_host; }
  }
}`, f.ports[0], f.ports[1], f.ports[2], port))
	mcptest.Launch(t, exec.CommandContext(context.Background(), "nginx", "-p", dir, "-e", "stderr", "-c", path))
	awaitPort(t, port)
	f.url = "http://127.0.0.1:" + port + "/mcp"
	return f
}

func (f *fleet) start(i int) {
	f.replicas[i] = mcptest.Serve(f.t, built+"/gateway", mcptest.WriteFile(f.t, f.t.TempDir(), "config.yaml", f.config), "MCP_GATEWAY_LISTEN=127.0.0.1:"+f.ports[i])
}

func (f *fleet) stop(i int, signal syscall.Signal) {
	must(0, f.replicas[i].Cmd.Process.Signal(signal))(f.t)
	<-f.replicas[i].Done
}

func TestConformanceBehindALoadBalancer(t *testing.T) {
	testServerScenarios(t, func(t *testing.T, config string) string { return startFleet(t, config).url })
}

func TestStateAndApprovalsBehindALoadBalancer(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", mcptest.Options{})
	f := startFleet(t, fmt.Sprintf("mcp_servers: {memory: {%s}, up: {%[1]s, trust: untrusted, approval: {wait: 0}}}", up.Config))
	clients := []*mcptest.Client{mcptest.Client{URL: f.url}.Connect(t), mcptest.Client{URL: f.url}.Connect(t), mcptest.Client{URL: f.url, Modern: true}.Connect(t)}
	for i, c := range clients {
		c.Call("memory__state", fmt.Sprintf(`{"set":"state %d"}`, i))
	}
	for i, c := range clients {
		for range 3 {
			contains(t, "a client's state", c.Call("memory__state", "{}").Text(), fmt.Sprint("state ", i))
		}
	}
	write := func(i int) mcptest.Response {
		return mcptest.Client{URL: f.replicas[i].URL}.Connect(t).Call("up__write", `{"tag":"ran"}`)
	}
	must(command(f.replicas[1], "approvals", "approve", approvalOf(write(0)), "--token", "the-admin"))(t)
	contains(t, "the retry on the third", write(2).Text(), "ran")
	contains(t, "its replay on the first", write(0).Reason(), "approval_pending")
	f.stop(2, syscall.SIGKILL)
	contains(t, "the trail, after the one that sent it has gone", must(command(f.replicas[0], "audit", "--event", "send"))(t), "write", "mcp-gateway")
}

func TestARollingRestartFailsNoCallAndAKillOnlyThoseInFlight(t *testing.T) {
	up := mcptest.Start(t, "http", mcptest.Options{Modern: true})
	f := startFleet(t, "mcp_servers: {up: {"+up.Config+"}}")
	const clients = 8
	var calls, failures atomic.Int64
	var killing atomic.Bool
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for i := range clients {
		c := mcptest.Client{URL: f.url, Modern: i%2 == 0}.Connect(t)
		load.Go(func() {
			for ctx.Err() == nil {
				tag := fmt.Sprint(calls.Add(1))
				if got := c.Call("up__write", `{"sleepMs":10,"tag":"`+tag+`"}`); got.Text() != tag {
					if failures.Add(1); !killing.Load() || got.Status == http.StatusNotFound {
						t.Errorf("call %s: %+v", tag, got)
						stop()
					}
				}
			}
		})
	}
	more := func() {
		mark := calls.Load() + 100
		mcptest.Eventually(t, "more calls", func() bool { return calls.Load() > mark || ctx.Err() != nil })
	}
	for i := range f.replicas {
		more()
		f.stop(i, syscall.SIGTERM)
		f.start(i)
	}
	more()
	killing.Store(true)
	f.stop(0, syscall.SIGKILL)
	more()
	killing.Store(false)
	more()
	stop()
	load.Wait()

	ran := map[string]bool{}
	for _, call := range up.Received("tools/call") {
		tag := mcptest.TextAt(call.Body, "params", "arguments", "tag")
		if ran[tag] {
			t.Errorf("call %s ran twice", tag)
		}
		ran[tag] = true
	}
	// A client may lose one more call, on a connection that nginx has not yet seen closed.
	if t.Logf("%d calls, %d lost to the kill", calls.Load(), failures.Load()); failures.Load() > 2*clients {
		t.Error("that is more than were in flight")
	}
}
