// Package metrics is the gateway's Prometheus collectors. Every label takes its
// values from the config, the catalog or a closed set, never from a client.
// Its Go API serves the gateway package; the metric names are for everyone.
package metrics

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

const prefix = "mcp_gateway_"

// Metrics is the collectors of one gateway.
type Metrics struct {
	requests                *prometheus.CounterVec
	duration                *prometheus.HistogramVec
	reloads                 *prometheus.CounterVec
	reloadOK                prometheus.Gauge
	approvals, authFailures *prometheus.CounterVec
}

// Sources are read at each scrape. The maps are by server.
type Sources struct {
	Health               func() map[string]relay.Health
	Pending, Quarantined func() map[string]int
	Trail                *audit.Trail
}

// New registers the collectors.
func New(registry prometheus.Registerer, from Sources) (*Metrics, error) {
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
		approvals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "approvals_total", Help: "What has happened to requests for approval.",
		}, []string{"server", "event"}),
		authFailures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "auth_failures_total", Help: "Requests that were refused for their credential.",
		}, []string{"reason"}),
		reloadOK: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "config_last_reload_successful", Help: "0 while the file is refused and the last good config is running.",
		}),
	}
	m.reloads.WithLabelValues("ok")
	m.reloads.WithLabelValues("error")
	m.reloadOK.Set(1)
	for _, reason := range []string{"missing", "invalid", "issuer_down"} {
		m.authFailures.WithLabelValues(reason)
	}
	var err error
	for _, collector := range []prometheus.Collector{
		m.requests, m.duration, m.reloads, m.reloadOK, m.approvals, m.authFailures, newUpstreams(from.Health),
		newByServer("approvals_pending", "Requests that wait for a decision. Every replica reports all of them.", from.Pending),
		newByServer("tools_quarantined", "Tools that are held back until their definitions are accepted.", from.Quarantined),
		counterOf("audit_lines_dropped_total", "Audit lines that were lost.", &from.Trail.Dropped),
		counterOf("audit_write_failures_total", "Writes of the audit trail that failed.", &from.Trail.Failures),
	} {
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

// Approval records an event: requested, approved, denied, spent or webhook_failed.
func (m *Metrics) Approval(server, event string) { m.approvals.WithLabelValues(server, event).Inc() }

// AuthFailure records a request with no valid credential.
func (m *Metrics) AuthFailure(reason string) { m.authFailures.WithLabelValues(reason).Inc() }

func counterOf(name, help string, count *atomic.Int64) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: help}, func() float64 { return float64(count.Load()) })
}

// byServer is a gauge that is read at scrape time.
type byServer struct {
	desc *prometheus.Desc
	read func() map[string]int
}

func newByServer(name, help string, read func() map[string]int) byServer {
	return byServer{prometheus.NewDesc(prefix+name, help, []string{"server"}, nil), read}
}

func (b byServer) Describe(out chan<- *prometheus.Desc) { out <- b.desc }

func (b byServer) Collect(out chan<- prometheus.Metric) {
	for server, n := range b.read() {
		out <- prometheus.MustNewConstMetric(b.desc, prometheus.GaugeValue, float64(n), server)
	}
}
