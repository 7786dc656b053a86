package gateway_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

func TestAWriteIsNeverSentTwice(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		up := p.upstream(t, options{})
		c := front(t, up).connect(client{Modern: p.newClient})
		for i, how := range []string{"drop", "cut"} {
			got := c.Call("up__write", `{"then":"`+how+`"}`)
			equal(t, how, []any{got.Reason(), at(got.Body, "result", "isError"), len(up.Received("tools/call"))}, []any{"outcome_unknown", "true", 2*i + 1})
			equal(t, "the next call", c.Call("up__write", `{"tag":"ok"}`).Text(), "ok")
		}
		equal(t, "a read, which is sent once more", []any{c.Call("up__read", `{"then":"drop"}`).Reason(), len(up.Received("tools/call"))}, []any{"unavailable", 6})
	})
}

func TestAnIdempotencyKeyDoesNotMakeAWriteResendable(t *testing.T) {
	t.Parallel()
	for _, keys := range []string{"headers: {Idempotency-Key: k}", "forward_headers: [Idempotency-Key]", "identity_header: [{name: X-Idempotency-Key, value: k}]"} {
		up := mcptest.Start(t, "http", options{Modern: true})
		c := front(t, up, keys).connect(client{Header: http.Header{"Idempotency-Key": {"k"}}})
		// A long body goes through net/http, as all of TLS does.
		for i, padding := range []string{"", strings.Repeat(" ", http1.MaxBody)} {
			c.Call("up__read", `{"a":"`+padding+`"}`)
			equal(t, keys, []any{c.Call("up__write", `{"then":"drop","a":"`+padding+`"}`).Reason(), calls(up)}, []any{"outcome_unknown", 2*i + 2})
		}
		sent := up.Received("tools/call")[3].Header
		equal(t, "the key", sent.Get("Idempotency-Key")+sent.Get("X-Idempotency-Key"), "k")
	}
}

func TestAWriteDoesNotFollowARedirectThatItMayHaveRunBefore(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	c := front(t, up).connect(client{})
	var seen atomic.Int64
	up.Intercept(func(w http.ResponseWriter, r *http.Request, m mcptest.Message) bool {
		if m.Method == "tools/call" {
			seen.Add(1)
			http.Redirect(w, r, "/mcp", http.StatusFound)
		}
		return m.Method == "tools/call"
	})
	c.Call("up__write", "{}")
	equal(t, "calls upstream", seen.Load(), 1)
}

func TestAForgottenSessionIsOpenedAgainUnseen(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"session", "shared"} {
		up := mcptest.Start(t, "http", options{})
		c := front(t, up, "isolation: "+isolation).connect(client{})
		for range 10 {
			equal(t, "a write", c.Call("up__write", `{"tag":"ok"}`).Text(), "ok")
			up.Forget()
		}
		equal(t, "writes", len(up.Received("tools/call")), 10)

		// Many servers say 400 where the specification says 404.
		lost := up.Received("tools/call")[9].Session
		up.Intercept(func(w http.ResponseWriter, r *http.Request, _ mcptest.Message) bool {
			if r.Header.Get("Mcp-Session-Id") == lost {
				http.Error(w, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`, http.StatusBadRequest)
			}
			return r.Header.Get("Mcp-Session-Id") == lost
		})
		equal(t, "after a 400", c.Call("up__write", `{"tag":"ok"}`).Text(), "ok")
	}
}

func failCalls(up *mcptest.Server, status int) *atomic.Int64 {
	seen := new(atomic.Int64)
	up.Intercept(func(w http.ResponseWriter, r *http.Request, m mcptest.Message) bool {
		if m.Method == "tools/call" {
			seen.Add(1)
			w.Header().Set("Retry-After", "7")
			http.Error(w, "no, "+r.Header.Get("X-Custom")+" at "+r.URL.String()+" for task-list", status)
		}
		return m.Method == "tools/call"
	})
	return seen
}

func TestTheBreakerOpensOnFailuresAndAProbeClosesIt(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, "mcp_servers: {up: {%[1]s}, brief: {%[1]s, breaker: {threshold: 1, cooldown: 0.05}}}", up.Config)
	c := r.connect(client{})
	seen := failCalls(up, http.StatusBadGateway)
	for range 3 {
		equal(t, "a failure", c.Call("up__write", "{}").Reason(), "outcome_unknown")
	}
	got := c.Call("up__write", "{}")
	wait, _ := strconv.Atoi(at(got.Body, "result", "_meta", "mcp-gateway/error", "retryAfterMs"))
	equal(t, "a refusal", []any{got.Reason(), wait > 0 && wait <= 60000, seen.Load(), r.server("up").Breaker}, []any{"breaker_open", true, int64(3), "open"})
	contains(t, "its words", got.Text(), "Do not retry for")
	equal(t, "another method", textAt(read(c, "up+file:///a").Body, "error", "data", "server"), "up")

	c.Call("brief__write", "{}")
	up.Intercept(nil)
	mcptest.Eventually(t, "a probe gets through", func() bool { return c.Call("brief__write", "{}").Reason() == "" })
	equal(t, "after the probe", r.server("brief").Breaker, "closed")
	r.api(http.MethodPost, "servers/up/reconnect", adminToken)
	mcptest.Eventually(t, "a reconnect closes it", func() bool { return c.Call("up__write", "{}").Reason() == "" })
}

func TestOneCallersTroubleDoesNotOpenTheBreaker(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := start(t, "mcp_servers: {up: {%[1]s, breaker: {threshold: 1}}, slow: {%[1]s, timeout: 1, breaker: {threshold: 1}}}", up.Config)
	c := r.connect(client{})
	for range 3 {
		c.Call("up__raw", `{"result":{"content":[],"isError":true}}`)
		c.Call("up__raw", `{"error":{"code":-32603,"message":"no"}}`)
	}
	equal(t, "outcomes", []float64{r.metric("requests_total", `outcome="tool_error"`, `server="up"`, `tool="raw"`), r.metric("requests_total", `outcome="protocol_error"`)}, []float64{3, 3})
	equal(t, "a slow call", c.Call("slow__write", newLatch(t).arguments()).Reason(), "timeout")
	awaitReceived(t, up, "notifications/cancelled", 1)
	for status, want := range map[int]string{401: "unavailable", 403: "denied", 413: "too_large", 429: "rate_limited"} {
		failCalls(up, status)
		got := c.Call("up__write", "{}")
		equal(t, strconv.Itoa(status), []any{got.Status, got.Reason()}, []any{200, want})
	}
	equal(t, "breakers", r.server("up").Breaker+" "+r.server("slow").Breaker, "closed closed")
}

func TestOneUsersCrashingChildAffectsThatUserAlone(t *testing.T) {
	t.Parallel()
	r := start(t, twoUsers+"mcp_servers: {up: {%s}}", mcptest.Start(t, "stdio", options{}).Config)
	alice, bob := r.connect(client{Header: bearer("alice-key")}), r.connect(client{Header: bearer("bob-key")})
	bob.Call("up__state", `{"set":"B"}`)
	for range 3 {
		equal(t, "a crash", alice.Call("up__write", `{"then":"drop"}`).Reason(), "outcome_unknown")
	}
	equal(t, "the two users", []string{alice.Call("up__read", "{}").Reason(), bob.Call("up__state", "{}").Text()}, []string{"breaker_open", "B"})
	equal(t, "paused users", r.server("up").PausedUsers, 1)
	contains(t, "the status", fmt.Sprint(r.server("up").Health), "exit status 3", "told to crash")
}

func TestSecretsAppearInNoLogStatusOrError(t *testing.T) {
	t.Parallel()
	up, gone := mcptest.Start(t, "http", options{}), mcptest.Start(t, "http", options{})
	gone.Crash()
	r := start(t, `mcp_servers:
  up: {url: "%s?k=query-secret-123", headers: {X-Custom: header-secret-456}}
  gone: {url: "http://user:password-789@%s?token=query-secret-123"}
  child: {command: sh, args: [-c, "echo it prints $$API_TOKEN; echo my token is $$API_TOKEN >&2"], env: {API_TOKEN: child-secret-0}}`, up.URL, strings.TrimPrefix(gone.URL, "http://"))
	c := r.connect(client{})
	seen := c.Call("up__raw", `{"error":{"code":1,"message":"bad header-secret-456","data":["query-secret-123"]}}`).Body +
		c.Call("up__raw", `{"result":{"isError":true,"content":[{"type":"text","text":"header-secret-456"}]}}`).Body +
		fmt.Sprint(c.Call("up__notify", `{"send":[`+logMessage("error", "header-secret-456")+`]}`).Interim)
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		if m.Method == "resources/subscribe" {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":1,"message":"not for header-secret-456"}}`, m.ID)
		}
		return m.Method == "resources/subscribe"
	})
	seen += c.Request("resources/subscribe", `{"uri":"up+file:///a"}`).Body
	failCalls(up, http.StatusInternalServerError)
	seen += c.Call("up__write", "{}").Body
	_, status := r.api(http.MethodGet, "servers", adminToken)
	_, metrics := r.ops("/metrics")
	lacks(t, "what was shown", seen+status+metrics+r.logged(), "secret-", "password-789")
	contains(t, "the status", status, "for task-list", "my token is [redacted]")
	contains(t, "the rest", seen+r.logged(), "not for [redacted]", "it prints [redacted]")
}

func TestNoProcessOutlivesItsUpstream(t *testing.T) {
	t.Parallel()
	binary, _ := os.Executable()
	// A shell that stays in between, and a server that ignores both the end of its stdin and SIGTERM.
	wrapped := strings.Replace(mcptest.Start(t, "stdio", options{Stubborn: true}).Config, quote(binary), `sh, args: [-c, '"$$0"; true', `+quote(binary)+`]`, 1)
	r := start(t, "mcp_servers: {up: {%s}}", wrapped)
	grandchild := processOf(t, r.connect(client{}), "up__process").PID
	r.stop()
	mcptest.Eventually(t, "the grandchild is gone", func() bool { return !mcptest.Alive(grandchild) })
}

func TestKnownMalwareIsNotStarted(t *testing.T) {
	t.Parallel()
	var queries atomic.Int64
	osv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		queries.Add(1)
		switch r.Method + r.URL.Path + string(body) {
		case `POST/v1/query{"package":{"name":"@evil/pkg","ecosystem":"npm"},"version":"1.2.3"}`:
			_, _ = io.WriteString(w, `{"next_page_token":"more"}`)
		case `POST/v1/query{"package":{"name":"@evil/pkg","ecosystem":"npm"},"version":"1.2.3","page_token":"more"}`:
			_, _ = io.WriteString(w, `{"vulns":[{"id":"MAL-2026-1"}]}`)
		case `POST/v1/query{"package":{"name":"flawed","ecosystem":"npm"}}`:
			_, _ = io.WriteString(w, `{"vulns":[{"id":"GHSA-1"}]}`)
		default:
			http.Error(w, "down", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(osv.Close)
	binary, _ := os.Executable()
	npx := filepath.Join(t.TempDir(), "npx")
	equal(t, "link", os.Symlink(binary, npx), nil)
	evil := mcptest.Start(t, "stdio", options{})
	as := func(server *mcptest.Server, args ...string) string {
		list, _ := json.Marshal(args)
		return strings.Replace(server.Config, quote(binary), quote(npx), 1) + ", args: " + string(list)
	}
	other := mcptest.Start(t, "stdio", options{})
	r := start(t, "malware_check: {enabled: true, url: %q}\nmcp_servers: {evil: {%s}, flawed: {%s}, unknown: {%s}}",
		osv.URL, as(evil, "-y", "@evil/pkg@1.2.3"), as(other, "flawed@latest", "argument"), as(other, "unknown"))
	contains(t, "evil", r.awaitState("evil", relay.Parked).LastError, "@evil/pkg", "MAL-2026-1")
	r.awaitState("flawed", relay.Connected)
	r.awaitState("unknown", relay.Connected)
	contains(t, "the log", r.logged(), "starting without a malware check")
	r.connect(client{}).Call("flawed__read", `{"then":"drop"}`)
	equal(t, "starts of the evil one, and queries after restarts", []int{len(evil.Received("server/discover")), int(queries.Load())}, []int{0, 4})
}

// recoding gives the first stream that an HTTP/2 server resets another error code.
type recoding struct {
	net.Conn
	code *atomic.Int32
}

func (c recoding) Write(p []byte) (int, error) {
	if at := bytes.Index(p, []byte{0, 0, 4, byte(http2.FrameRSTStream), 0}); at >= 0 && at+12 < len(p) && p[at+12] == byte(http2.ErrCodeInternal) {
		p = bytes.Clone(p)
		p[at+12] = byte(c.code.Swap(int32(http2.ErrCodeInternal)))
	}
	return c.Conn.Write(p)
}

func TestOnHTTP2AWriteIsSentAgainOnlyIfItsStreamWasRefused(t *testing.T) {
	t.Parallel()
	var code, arrived atomic.Int32
	up, listener := mcptest.Unstarted(t, "http", options{Modern: true})
	up.Intercept(func(_ http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		if m.Method == "tools/call" && arrived.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	listener.EnableHTTP2 = true
	listener.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, handler http.Handler) {
		new(http2.Server).ServeConn(recoding{conn, &code}, &http2.ServeConnOpts{Handler: handler}) //nolint:staticcheck // nothing else serves a wrapped TLS connection
	}}
	listener.StartTLS()
	c := start(t, "mcp_servers: {up: {url: %q, ssl_verify: false}}", listener.URL).connect(client{})
	for reset, want := range map[http2.ErrCode][]any{http2.ErrCodeProtocol: {"outcome_unknown", int32(1)}, http2.ErrCodeRefusedStream: {"", int32(2)}} {
		code.Store(int32(reset))
		arrived.Store(0)
		equal(t, reset.String(), []any{c.Call("up__write", "{}").Reason(), arrived.Load()}, want)
	}
}
