package gateway_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

func TestMain(m *testing.M) {
	mcptest.ServeIfChild()
	goleak.VerifyTestMain(m)
}

type (
	options  = mcptest.Options
	client   = mcptest.Client
	response = mcptest.Response
)

var (
	at     = mcptest.At[string]
	textAt = mcptest.TextAt[string]
	quote  = mcptest.JSON
)

const adminToken = "the-admin-token"

// rig is a gateway on a loopback port.
type rig struct {
	t       *testing.T
	path    string
	gateway *gateway.Gateway
	front   *listener
	url     string
	stop    func()
	options []gateway.Option

	mu  sync.Mutex
	log bytes.Buffer
}

func start(t *testing.T, format string, args ...any) *rig {
	t.Helper()
	r := &rig{t: t, path: filepath.Join(t.TempDir(), "config.yaml")}
	r.write(format, args...)
	r.run()
	t.Cleanup(func() {
		if t.Failed() {
			logged := r.logged()
			t.Log(logged[max(0, len(logged)-4000):])
		}
	})
	return r
}

// front starts a gateway with one upstream, named "up".
func front(t *testing.T, server *mcptest.Server, keys ...string) *rig {
	t.Helper()
	return start(t, "mcp_servers: {up: {%s}}", strings.Join(append([]string{server.Config}, keys...), ", "))
}

func (r *rig) write(format string, args ...any) {
	text := fmt.Sprintf(format, args...) + "\ndata_dir: state\nadmin_token: " + adminToken + "\n"
	if !strings.Contains(text, "startup_wait") {
		text += "startup_wait: 60\n"
	}
	if err := os.WriteFile(r.path, []byte(text), 0o600); err != nil {
		r.t.Error(err)
	}
}

func (r *rig) load() (*config.Config, error) { return config.Load(r.path) }

func (r *rig) run() {
	r.t.Helper()
	log := slog.New(slog.NewTextHandler(r, nil))
	cfg, err := r.load()
	if err == nil {
		r.gateway, err = gateway.New(cfg, append([]gateway.Option{gateway.WithLogger(log)}, r.options...)...)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	g, front := r.gateway, listen(r.t, r.gateway, log)
	r.front, r.url = front, front.URL+"/mcp"
	r.stop = sync.OnceFunc(func() {
		if err := g.Close(); err != nil {
			r.t.Error(err)
		}
		front.close()
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) restart() {
	r.stop()
	r.run()
}

func (r *rig) reload(format string, args ...any) error {
	r.write(format, args...)
	return r.gateway.Reload(r.load)
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) connect(c client) *client {
	r.t.Helper()
	c.URL = r.url
	return c.Connect(r.t)
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

const twoUsers = "auth: {api_keys: [{subject: alice, key: alice-key}, {subject: bob, key: bob-key}]}\n"

func (r *rig) api(method, path, token string) (int, string) { return r.send(method, path, token, "") }

func (r *rig) post(path, token, body string) (int, string) {
	return r.send(http.MethodPost, path, token, body)
}

func (r *rig) send(method, path, token, body string) (int, string) {
	request, _ := http.NewRequestWithContext(r.t.Context(), method, r.front.URL+"/api/v1/"+path, strings.NewReader(body))
	request.Header = bearer(token)
	answer, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, string(text)
}

func (r *rig) status() (status api.Status) {
	r.t.Helper()
	if _, body := r.api(http.MethodGet, "servers", adminToken); json.Unmarshal([]byte(body), &status) != nil {
		r.t.Fatalf("status: %s", body)
	}
	return status
}

func (r *rig) server(name string) api.Server {
	r.t.Helper()
	for _, s := range r.status().Servers {
		if s.Name == name {
			return s
		}
	}
	r.t.Fatalf("no server %s in the status", name)
	return api.Server{}
}

func (r *rig) awaitState(name string, state relay.State) api.Server {
	r.t.Helper()
	mcptest.Eventually(r.t, name+" is "+string(state), func() bool { return r.server(name).State == state })
	return r.server(name)
}

func (r *rig) ops(path string) (int, string) {
	recorder := httptest.NewRecorder()
	r.gateway.OpsHandler().ServeHTTP(recorder, httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, path, nil))
	body, _ := io.ReadAll(recorder.Body)
	return recorder.Code, string(body)
}

// metric sums the series of a metric whose lines contain all the parts.
func (r *rig) metric(name string, parts ...string) (sum float64) {
	_, text := r.ops("/metrics")
lines:
	for line := range strings.Lines(text) {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue lines
			}
		}
		if strings.HasPrefix(line, "mcp_gateway_"+name) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.600v\nwant %.600v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %q:\n%.1500s", what, part, got)
		}
	}
}

func lacks(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Errorf("%s has %q:\n%.1500s", what, part, got)
		}
	}
}

// pairing is one way to join a client to an upstream.
type pairing struct {
	transport              string
	newClient, newUpstream bool
}

func era(modern bool) string { return map[bool]string{true: "new", false: "old"}[modern] }

// eachPairing runs a test for both eras of client and of upstream, over the given transports or else all.
func eachPairing(t *testing.T, test func(*testing.T, pairing), transports ...string) {
	t.Parallel()
	if transports == nil {
		transports = []string{"http", "sse", "stdio"}
	}
	for _, transport := range transports {
		for i := range 4 {
			p := pairing{transport, i&1 != 0, i&2 != 0}
			t.Run(fmt.Sprintf("%s client, %s upstream, %s", era(p.newClient), era(p.newUpstream), transport), func(t *testing.T) {
				t.Parallel()
				test(t, p)
			})
		}
	}
}

func (p pairing) upstream(t *testing.T, o options) *mcptest.Server {
	o.Modern = p.newUpstream
	return mcptest.Start(t, p.transport, o)
}

// latch holds calls in the upstream until it is opened.
type latch string

func newLatch(t *testing.T) latch {
	l := latch(filepath.Join(t.TempDir(), "open"))
	t.Cleanup(l.open)
	return l
}

func (l latch) open()             { _ = os.WriteFile(string(l), nil, 0o600) }
func (l latch) arguments() string { return `{"tag":"done","until":` + quote(l) + `}` }

func background(f func() response) <-chan response {
	done := make(chan response, 1)
	go func() { done <- f() }()
	return done
}

func awaitReceived(t *testing.T, server *mcptest.Server, method string, n int) []mcptest.Entry {
	t.Helper()
	mcptest.Eventually(t, fmt.Sprintf("%d of %s upstream", n, method), func() bool { return len(server.Received(method)) >= n })
	return server.Received(method)
}

func processOf(t *testing.T, c *client, tool string) (p mcptest.Process) {
	t.Helper()
	if r := c.Call(tool, "{}"); json.Unmarshal([]byte(r.Text()), &p) != nil {
		t.Fatalf("%s: %+v", tool, r)
	}
	return p
}
