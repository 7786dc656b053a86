//go:build unix

package main

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func TestATraceGoesFromTheClientThroughTheGatewayToTheUpstream(t *testing.T) {
	t.Parallel()
	type span struct{ trace, id, parent, all string }
	exported := make(chan map[string]span, 10)
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var batch collector.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &batch); err != nil {
			t.Error(err)
		}
		spans := map[string]span{}
		for _, s := range batch.ResourceSpans[0].ScopeSpans[0].Spans {
			spans[s.Name] = span{hex.EncodeToString(s.TraceId), hex.EncodeToString(s.SpanId), hex.EncodeToString(s.ParentSpanId), s.String()}
		}
		exported <- spans
	}))
	defer sink.Close()
	up := mcptest.Start(t, "http", mcptest.Options{})
	g := mcptest.Serve(t, binary, configFile(t, "mcp_servers: {up: {%s}}", up.Config), "OTEL_EXPORTER_OTLP_ENDPOINT="+sink.URL, "OTEL_BSP_SCHEDULE_DELAY=3600000", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2")
	const trace, parent = "0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7"
	mcptest.Client{URL: g.URL, Modern: true}.Connect(t).Request("tools/call",
		`{"name":"up__raw","arguments":{"result":{"isError":true,"content":[]},"x":"private"},"_meta":{"traceparent":"00-`+trace+`-`+parent+`-01"}}`)
	spans := <-exported
	_ = g.Cmd.Process.Signal(syscall.SIGTERM)

	server, client, sent := spans["tools/call up__raw"], spans["tools/call raw"], up.Received("tools/call")[0]
	if server.trace != trace || server.parent != parent || client.parent != server.id {
		t.Errorf("the spans: %+v", spans)
	}
	want := "00-" + trace + "-" + client.id + "-01"
	if inMeta := mcptest.TextAt(sent.Body, "params", "_meta", "traceparent"); inMeta != want || sent.Header.Get("Traceparent") != want {
		t.Errorf("upstream: %s and %s; want %s", inMeta, sent.Header.Get("Traceparent"), want)
	}
	for part, wanted := range map[string]bool{"mcp.method.name": true, "gen_ai.tool.name": true, "tool_error": true, "private": false} {
		if strings.Contains(server.all, part) != wanted || strings.Contains(client.all, part) != wanted {
			t.Errorf("%s: want %v in %+v", part, wanted, spans)
		}
	}
}
