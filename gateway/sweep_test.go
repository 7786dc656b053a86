package gateway_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// Fake time needs a gateway with no socket and no child, so its one upstream is a program that does not exist.
func TestThePeriodicSweepDropsWhatIsIdleAndKeepsWhatIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Load(mcptest.WriteFile(t, t.TempDir(), "config.yaml", twoUsers+"data_dir: state\nadmin_token: "+adminToken+`
mcp_servers: {up: {command: ./missing, catalog: user, pool: {session_idle_timeout: 15m}}}`))
		check(t, err)
		g, err := gateway.New(cfg, gateway.WithLogger(slog.New(slog.DiscardHandler)))
		check(t, err)
		defer g.Close()
		r := &rig{t: t, gateway: g}
		serve := func(method, path, token, body string) []byte {
			request, recorder := httptest.NewRequestWithContext(t.Context(), method, "http://localhost"+path, strings.NewReader(body)), httptest.NewRecorder()
			request.Header = bearer(token)
			request.Header.Set("Content-Type", "application/json")
			g.ServeHTTP(recorder, request)
			return recorder.Body.Bytes()
		}
		greet := func(token string) {
			serve(http.MethodPost, "/mcp", token, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`)
		}
		type state struct{ Users, AuditedFailures, StoreSweeps int }
		after := func(d time.Duration) (s state) {
			time.Sleep(d)
			synctest.Wait()
			var status api.Status
			var trail api.Audit
			check(t, json.Unmarshal(serve(http.MethodGet, "/api/v1/servers", adminToken, ""), &status))
			check(t, json.Unmarshal(serve(http.MethodGet, "/api/v1/audit?limit=1000", adminToken, ""), &trail))
			for _, count := range status.Servers[0].Users {
				s.Users += count
			}
			for _, line := range trail.Lines {
				s.AuditedFailures += line.Count
			}
			s.StoreSweeps = int(r.metric("store_operations_total", "sweep"))
			return s
		}

		greet("alice-key")
		greet("bob-key")
		for range 150 {
			greet("no-key")
		}
		equal(t, "before the first sweep", after(9*time.Minute), state{Users: 2, AuditedFailures: 100})
		greet("alice-key")
		equal(t, "after it", after(2*time.Minute), state{Users: 2, AuditedFailures: 150, StoreSweeps: 1})
		equal(t, "once bob has been idle too long", after(10*time.Minute), state{Users: 1, AuditedFailures: 150, StoreSweeps: 2})
		equal(t, "and alice too", after(10*time.Minute), state{AuditedFailures: 150, StoreSweeps: 3})
	})
}
