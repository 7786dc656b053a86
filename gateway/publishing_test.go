package gateway_test

import (
	"context"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// stall is a log that stops the goroutines which reach one point, as a very large catalog or a slow store would.
// The point "catalog" is in the publishing of a list that has a report. "user" is in the start of a user's instance.
type stall struct {
	slog.Handler
	point    string
	reached  chan struct{}
	note     func()
	released chan struct{}
}

func (s *stall) wait() {
	s.note()
	<-s.released
}

func (s *stall) Enabled(context.Context, slog.Level) bool { return true }

func (s *stall) Handle(_ context.Context, record slog.Record) error {
	if record.Message == s.point {
		s.wait()
	}
	return nil
}

func (s *stall) WithAttrs(attrs []slog.Attr) slog.Handler {
	if attrs[0].Key == s.point {
		s.wait()
	}
	return s
}

// startStalling starts a gateway that stalls at a point until release is called, or the test ends.
func startStalling(t *testing.T, point, format string, args ...any) (_ *rig, reached <-chan struct{}, release func()) {
	s := &stall{Handler: slog.DiscardHandler, point: point, reached: make(chan struct{}), released: make(chan struct{})}
	s.note = sync.OnceFunc(func() { close(s.reached) })
	r := &rig{t: t, path: filepath.Join(t.TempDir(), "config.yaml"), options: []gateway.Option{gateway.WithLogger(slog.New(s))}}
	r.write(format, args...)
	r.run()
	release = sync.OnceFunc(func() { close(s.released) })
	t.Cleanup(release)
	return r, s.reached, release
}

// promptly fails if work does not end while something else is stalled.
func promptly(t *testing.T, what string, work func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	awaitClosed(t, what, done)
}

func awaitClosed(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	mcptest.Eventually(t, what, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
}

const (
	onlyAlice = "auth: {api_keys: [{subject: alice, key: alice-key}]}\n"
	// addReported adds a tool that the catalog repairs and reports.
	addReported = `{"add":{"name":"reported"}}`
)

func TestARemovedKeyIsRefusedWhileAListIsBeingPublished(t *testing.T) {
	t.Parallel()
	const servers = "mcp_servers: {up: {%s}}"
	up := mcptest.Start(t, "http", options{Tools: []string{mcptest.Tool("change")}})
	r, reached, release := startStalling(t, "catalog", twoUsers+servers, up.Config)
	defer release()
	alice, bob := r.as("alice", false), r.as("bob", false)
	legacy, modern := bob.Listen(""), r.as("bob", true).Listen(`{"toolsListChanged":true}`)
	mcptest.Eventually(t, "the upstream's stream", func() bool { return alice.Call("up__change", addReported).Text() != "0" })
	awaitClosed(t, "the publishing", reached)

	promptly(t, "the reload", func() { equal(t, "reload", r.reload(onlyAlice+servers, up.Config), nil) })
	equal(t, "bob's request", bob.Request("ping", "{}").Status, http.StatusUnauthorized)
	awaitClosed(t, "the end of bob's legacy stream", legacy.Done)
	awaitClosed(t, "the end of bob's modern stream", modern.Done)
}

func TestAQueuedWriteIsHeldToAListThatIsNotPublishedYet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ write, reason string }{
		"another tool was added": {mcptest.Tool("write"), ""},
		"its pin no longer fits": {`{"name":"write","description":"Changed.","inputSchema":{"type":"object"}}`, "quarantined"},
		"it is gone":             {mcptest.Tool("other"), "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := mcptest.Start(t, "http", options{Tools: []string{mcptest.Tool("write")}})
			noisy := mcptest.Start(t, "http", options{Tools: []string{mcptest.Tool("change")}})
			r, reached, release := startStalling(t, "catalog", twoUsers+
				"mcp_servers: {noisy: {%s}, up: {%s, pin: true, pool: {max_in_flight: 1, queue_timeout: 600}}}", noisy.Config, up.Config)
			defer release()
			alice := r.as("alice", false)
			alice.Names()
			mcptest.Eventually(t, "the stream", func() bool { return alice.Call("noisy__change", addReported).Text() != "0" })
			awaitClosed(t, "the publishing", reached)
			finish := r.queueWrite(up, alice, r.as("alice", true))

			up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
				if m.Method == "tools/list" {
					w.Header().Set("Content-Type", "application/json")
					_, _ = w.Write([]byte(`{"jsonrpc":"2.0","id":` + string(m.ID) + `,"result":{"tools":[` +
						c.write + "," + mcptest.Tool("added") + `]}}`))
				}
				return m.Method == "tools/list"
			})
			r.api(http.MethodPost, "servers/up/reconnect", adminToken)
			mcptest.Eventually(t, "the next list", func() bool { return r.server("up").Restarts == 1 })

			var got response
			promptly(t, "the queued write", func() { got = finish() })
			if c.reason == "unknown" {
				contains(t, "the answer", got.Body, "Unknown tool")
			} else {
				equal(t, "the reason", got.Reason(), c.reason)
			}
			equal(t, "it was sent", calls(up) == 2, c.reason == "")
		})
	}
}

func TestAUserWhoseInstanceIsSlowToStartDelaysNoUpdateAndNoRevocation(t *testing.T) {
	t.Parallel()
	const rest = "views: {plain: {include: [up/*]}}\nmcp_servers: {up: {%s, isolation: shared}, own: {%[1]s, catalog: user}}"
	up := mcptest.Start(t, "http", options{Resources: []string{`{"uri":"file:///a","name":"a"}`}})
	r, reached, release := startStalling(t, "user", twoUsers+rest, up.Config)
	defer release()
	listeners, callers := map[string]*mcptest.Listener{}, map[string]*client{}
	for _, name := range []string{"alice", "bob"} {
		callers[name] = client{URL: r.url + "/plain", Modern: true, Header: bearer(name + "-key")}.Connect(t)
		listeners[name] = callers[name].Listen(`{"resourceSubscriptions":["up+file:///a"]}`)
	}
	stalled := background(func() response { return r.as("alice", true).Request("tools/list", "{}") })
	awaitClosed(t, "the start of alice's instance", reached)

	mcptest.Eventually(t, "the update for both", func() bool {
		callers["bob"].Call("up__touch", `{"uri":"file:///a"}`)
		const updated = "notifications/resources/updated"
		return len(listeners["alice"].Heard(updated)) > 0 && len(listeners["bob"].Heard(updated)) > 0
	})
	promptly(t, "the reload", func() { equal(t, "reload", r.reload(onlyAlice+rest, up.Config), nil) })
	awaitClosed(t, "the end of bob's stream", listeners["bob"].Done)
	equal(t, "bob's request", callers["bob"].Request("tools/list", "{}").Status, http.StatusUnauthorized)

	release()
	<-stalled
	equal(t, "alice has her own tools", slices.Contains(r.as("alice", true).Names(), "own__write"), true)
}
