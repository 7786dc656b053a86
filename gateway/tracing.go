package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file makes the spans of OpenTelemetry's conventions for MCP: one as the
// client's server, and one as each upstream's client. They hold no arguments or results.

// metaCarrier carries trace context in a request's _meta.
type metaCarrier struct{ params wire.Value }

func (c metaCarrier) Get(key string) string { return c.params.Get("_meta").Get(key).Text() }
func (c metaCarrier) Set(key, value string) { c.params.Object("_meta").Set(key, wire.String(value)) }
func (metaCarrier) Keys() []string          { return propagation.TraceContext{}.Fields() }

// startSpan takes its parent from _meta, and else from the headers. With both, it links to the headers'.
func (x *exchange) startSpan() {
	if x.g.tracer == nil || !x.message.IsRequest() {
		return
	}
	var w3c propagation.TraceContext
	transport := w3c.Extract(context.Background(), propagation.HeaderCarrier(x.header))
	parent, options := w3c.Extract(transport, metaCarrier{x.message.Params}), []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
	if link := trace.LinkFromContext(transport); link.SpanContext.IsValid() && !link.SpanContext.Equal(trace.SpanContextFromContext(parent)) {
		options = append(options, trace.WithLinks(link))
	}
	_, x.span = x.g.tracer.Start(parent, x.knownMethod(), options...)
}

// describeSpan names a span for the request, whose target is known by name on that side.
func (x *exchange) describeSpan(span trace.Span, name string) {
	title := x.knownMethod()
	span.SetAttributes(semconv.McpMethodNameKey.String(title))
	switch kind := x.target.kind; {
	case x.target.server == nil:
	case kind == relay.Resources:
		span.SetAttributes(semconv.McpResourceURI(name))
	case kind == relay.Prompts:
		title += " " + name
		span.SetAttributes(semconv.GenAIPromptName(name))
	case x.target.entry != nil:
		title += " " + name
		span.SetAttributes(semconv.GenAIToolName(name), semconv.GenAIOperationNameExecuteTool)
	}
	span.SetName(title)
}

func (x *exchange) endSpan(a answer) {
	if x.span == nil {
		return
	}
	version := mcp.LATEST_PROTOCOL_VERSION
	if x.session != nil {
		version = x.session.Version
		x.span.SetAttributes(semconv.McpSessionID(x.session.ID))
	}
	if x.modern || x.session != nil {
		x.span.SetAttributes(semconv.McpProtocolVersion(version))
	}
	id := wire.Trusted(x.requestID())
	x.span.SetAttributes(semconv.JSONRPCRequestID(cmp.Or(id.Text(), string(id.Raw()))), semconv.NetworkTransportTCP)
	x.describeSpan(x.span, x.target.shown)
	rpc := a.err
	if a.relayed != nil && a.relayed.Error.Exists() {
		rpc = wire.ErrorOf(a.relayed.Error)
	}
	finishSpan(x.span, rpc, cmp.Or(a.outcome, outcomeOK))
}

// traceSend starts the span of one round trip, and puts its context in the request. It returns nil if traces are off.
func (x *exchange) traceSend(u *server, request *relay.Request) trace.Span {
	if x.span == nil {
		return nil
	}
	ctx, span := x.g.tracer.Start(trace.ContextWithSpan(context.Background(), x.span), x.knownMethod(), trace.WithSpanKind(trace.SpanKindClient))
	transport := semconv.NetworkTransportTCP
	if u.cfg.IsChild() {
		transport = semconv.NetworkTransportPipe
	}
	span.SetAttributes(transport, attribute.String("mcp_gateway.server", u.name))
	x.describeSpan(span, x.target.own)
	request.Header = http.Header{}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	propagation.TraceContext{}.Inject(ctx, metaCarrier{x.message.Params})
	return span
}

// traceHop makes this replica's span the parent of the owner's, and returns the body to send.
func (x *exchange) traceHop(header http.Header, body []byte) []byte {
	if x.span == nil {
		return body
	}
	ctx, message := trace.ContextWithSpan(context.Background(), x.span), wire.Trusted(body)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	propagation.TraceContext{}.Inject(ctx, metaCarrier{message.Get("params")})
	return message.Raw()
}

func endSend(span trace.Span, reply relay.Reply, err error) {
	if span == nil {
		return
	}
	var rpc *wire.Error
	outcome := outcomeOK
	switch failure, failed := errors.AsType[*fault.Error](err); {
	case failed:
		outcome = string(failure.Reason)
	case err != nil:
		outcome = outcomeCancelled
	case reply.Message == nil:
	case reply.Error.Exists():
		rpc = wire.ErrorOf(reply.Error)
	case reply.Result.Get("isError").IsTrue():
		outcome = outcomeToolError
	}
	finishSpan(span, rpc, outcome)
}

func finishSpan(span trace.Span, rpc *wire.Error, outcome string) {
	if rpc != nil {
		code := strconv.Itoa(rpc.Code)
		span.SetAttributes(semconv.ErrorTypeKey.String(code), semconv.RPCResponseStatusCode(code))
		span.SetStatus(codes.Error, rpc.Message)
	} else if outcome != outcomeOK {
		span.SetAttributes(semconv.ErrorTypeKey.String(outcome))
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
