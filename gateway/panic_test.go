package gateway_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// An embedding program's tracer and log run on the call path, so a test can make them panic there.

type faultyTracer struct{ noop.Tracer }

func (f faultyTracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if name == "prompts/get" {
		panic("a bug")
	}
	return f.Tracer.Start(ctx, name, options...)
}

type faultyTracers struct{ noop.TracerProvider }

func (faultyTracers) Tracer(string, ...trace.TracerOption) trace.Tracer { return faultyTracer{} }

// faultyLog panics on one message.
type faultyLog struct {
	slog.Handler
	message string
}

func (f faultyLog) WithAttrs([]slog.Attr) slog.Handler { return f }

func (f faultyLog) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == f.message {
		panic("a bug")
	}
	return f.Handler.Handle(ctx, record)
}

func TestAPanicInABatchFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	r := front(t, mcptest.Start(t, "http", options{}))
	r.options = []gateway.Option{gateway.WithTracerProvider(faultyTracers{})}
	r.restart()
	c := r.connect(client{Version: "2025-03-26"})
	bad := c.Encode("1", "prompts/get", `{"name":"up__greet"}`)
	got := c.Post("[" + bad + "," + c.Encode("2", "tools/call", `{"name":"up__write","arguments":`+aWrite+`}`) + "]")
	contains(t, "the answers", got.Body, `"id":1,"error":{"code":-32603`, `"ran"`)
	equal(t, "the same request alone", c.Post(bad).Code(), -32603)
	lacks(t, "the answers", got.Body, "a bug")
	contains(t, "the log", r.logged(), "internal error", "panic: a bug", "faultyTracer")
	equal(t, "the metric", r.metric("requests_total", "internal_error"), 2)
}

func TestAPanicInAHeldCallOrAQuestionFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	up := mcptest.Start(t, "http", options{})
	r := front(t, up, "breaker: {threshold: 1}")
	panicOn := func(message string) *client {
		r.options = []gateway.Option{gateway.WithLogger(slog.New(faultyLog{slog.NewTextHandler(r, nil), message}))}
		r.restart()
		return r.connect(client{Modern: true, Capabilities: `{"sampling":{}}`})
	}

	c := panicOn("sampling request")
	asked := c.Call("up__ask", asking(`{"method":"sampling/createMessage","params":{"messages":[],"maxTokens":1}}`))
	contains(t, "what the upstream heard", asked.Text(), "internal error")

	c = panicOn("breaker opened")
	up.Intercept(func(w http.ResponseWriter, _ *http.Request, m mcptest.Message) bool {
		if m.Method == "tools/call" {
			w.WriteHeader(http.StatusBadGateway)
		}
		return m.Method == "tools/call"
	})
	got := c.Call("up__write", "{}")
	equal(t, "the held call", got.Code(), -32603)
	contains(t, "its advice", got.Body, "may have taken effect")
	equal(t, "panics in the log", strings.Count(r.logged(), "panic: a bug"), 2)
	equal(t, "the next request", c.Request("tools/list", "{}").Status, http.StatusOK)
}
