package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/version"
)

// Sources are read at each scrape. The maps are by server.
type Sources struct {
	Health               func() map[string]relay.Health
	Pending, Quarantined func() map[string]int
	Process              func() Process
	Trail                *audit.Trail
}

// Process is how the gateway as a whole stands.
type Process struct {
	StoreUp           bool
	Replicas, Streams int
}

func (from Sources) collectors() []prometheus.Collector {
	counter := func(name, help string, count *atomic.Int64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: help},
			func() float64 { return float64(count.Load()) })
	}
	gauge := func(name, help string, labels prometheus.Labels, read func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help, ConstLabels: labels},
			func() float64 { return float64(read()) })
	}
	return []prometheus.Collector{
		newUpstreams(from.Health),
		newByServer("approvals_pending",
			"Requests that wait for a decision. Every replica reports all of them.", from.Pending),
		newByServer("tools_quarantined", "Tools that are held back until their definitions are accepted.", from.Quarantined),
		counter("audit_lines_dropped_total", "Audit lines that were lost.", &from.Trail.Dropped),
		counter("audit_write_failures_total", "Writes of the audit trail that failed.", &from.Trail.Failures),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: prefix + "audit_stdout_lines_dropped_total",
			Help: "Audit lines that are in the file, and that stdout did not take.",
		}, func() float64 { return float64(from.Trail.EchoDropped()) }),
		gauge("build_info", "1, with the version.", prometheus.Labels{"version": version.String()}, func() int { return 1 }),
		gauge("streams", "Listening streams that clients hold open.", nil, func() int { return from.Process().Streams }),
		gauge("replicas", "Replicas that this one knows to be running, itself included.", nil,
			func() int { return from.Process().Replicas }),
		gauge("store_up", "0 while the shared store does not answer, or state.db is damaged or cannot be written.", nil, func() int {
			if from.Process().StoreUp {
				return 1
			}
			return 0
		}),
	}
}

// byServer is a gauge with a series for each upstream.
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
