// Package metrics is the gateway's Prometheus collectors. Every label takes its
// values from the config, the catalog or a closed set, never from a client.
// Its Go API serves the gateway package; the metric names are for everyone.
package metrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

const prefix = "mcp_gateway_"

// Metrics is the collectors of one gateway.
type Metrics struct {
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	reloads  *prometheus.CounterVec
	reloadOK prometheus.Gauge
}

// New registers the collectors. health is called at each scrape.
func New(registry prometheus.Registerer, health func() map[string]relay.Health) (*Metrics, error) {
	m := &Metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "requests_total", Help: "MCP requests from clients, by how they ended.",
		}, []string{"method", "server", "tool", "outcome"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_duration_seconds", Help: "Time from a client's request to its answer.",
			Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 120, 300},
		}, []string{"method", "server"}),
		reloads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "config_reloads_total", Help: "Reloads of the config, by outcome.",
		}, []string{"outcome"}),
		reloadOK: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "config_last_reload_successful", Help: "0 while the file is refused and the last good config is running.",
		}),
	}
	m.reloads.WithLabelValues("ok")
	m.reloads.WithLabelValues("error")
	m.reloadOK.Set(1)
	var err error
	for _, collector := range []prometheus.Collector{m.requests, m.duration, m.reloads, m.reloadOK, newUpstreams(health)} {
		err = errors.Join(err, registry.Register(collector))
	}
	return m, err
}

// Request records one request.
func (m *Metrics) Request(method, server, tool, outcome string, took time.Duration) {
	m.requests.WithLabelValues(method, server, tool, outcome).Inc()
	m.duration.WithLabelValues(method, server).Observe(took.Seconds())
}

// Reload records one reload.
func (m *Metrics) Reload(err error) {
	outcome, ok := "ok", 1.0
	if err != nil {
		outcome, ok = "error", 0
	}
	m.reloads.WithLabelValues(outcome).Inc()
	m.reloadOK.Set(ok)
}
