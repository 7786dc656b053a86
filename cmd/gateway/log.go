package main

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/spool"
)

const (
	// maxQueuedLog bounds the log lines that wait for a stderr that has stalled.
	maxQueuedLog = 1 << 20
	// outputWait is how long the process waits for stdout or stderr before it exits.
	outputWait = time.Second
)

// outputs is serve's standard streams. No write to them waits, since whatever reads them may stall.
type outputs struct {
	asText bool
	// welcome is stdout, or stderr if stdout has the audit trail.
	stderr, welcome *spool.Writer
}

func newOutputs(cfg *config.Config) *outputs {
	o := &outputs{asText: cfg.Log.Format == "text" || (cfg.Log.Format == "auto" && isTerminal(os.Stderr))}
	o.stderr = spool.New(os.Stderr, spool.Options{Limit: maxQueuedLog, Piece: 1 << 10, Gap: o.gapLine})
	o.welcome = o.stderr
	if cfg.Audit.Path != "-" {
		o.welcome = spool.New(os.Stdout, spool.Options{Limit: maxQueuedLog})
	}
	return o
}

func (o *outputs) newHandler(w io.Writer, level slog.Leveler) slog.Handler {
	options := &slog.HandlerOptions{Level: level}
	if o.asText {
		return slog.NewTextHandler(w, options)
	}
	return slog.NewJSONHandler(w, options)
}

func (o *outputs) gapLine(lines int) []byte {
	var line bytes.Buffer
	slog.New(o.newHandler(&line, nil)).Error("log lines were dropped, because stderr did not take them", "lines", lines)
	return line.Bytes()
}

// newRegistry returns the metrics of the process, for the gateway to add its own.
func (o *outputs) newRegistry() *prometheus.Registry {
	dropped := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "mcp_gateway_log_lines_dropped_total",
		Help: "Log lines that stderr did not take.",
	}, func() float64 { return float64(o.stderr.Dropped()) })
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), dropped)
	return registry
}

func (o *outputs) flush() {
	ctx, cancel := context.WithTimeout(context.Background(), outputWait)
	defer cancel()
	o.stderr.Flush(ctx, outputWait)
	o.welcome.Flush(ctx, outputWait)
}
