// Package metrics is the gateway's Prometheus collectors. Every label takes its
// values from the config, the catalog or a closed set, never from a client.
// Its Go API serves the gateway package; the metric names are for everyone.
package metrics

import (
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const prefix = "mcp_gateway_"

// Metrics is the collectors of one gateway.
type Metrics struct {
	all []prometheus.Collector

	requests, reloads, approvals, authFailures, storeOperations, forwards *prometheus.CounterVec
	duration, own, upstream, storeDuration                                *prometheus.HistogramVec
	reloadOK                                                              prometheus.Gauge

	// bound spares each request the hashing of its labels.
	mu    sync.RWMutex
	bound map[Request]*series
}

// counter makes one, with a series at 0 for each of the known values of its only label.
func (m *Metrics) counter(name, help string, labels []string, known ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	for _, value := range known {
		vector.WithLabelValues(value)
	}
	m.all = append(m.all, vector)
	return vector
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	m.all = append(m.all, vector)
	return vector
}

// New returns collectors that are not registered yet.
func New() *Metrics {
	long := []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 120, 300}
	short := []float64{.00005, .0001, .00025, .001, .0025, .01, .05, .25, 1}
	m := &Metrics{bound: map[Request]*series{}}
	m.requests = m.counter("requests_total",
		"MCP requests from clients, by how they ended.", []string{"method", "server", "tool", "outcome"})
	m.duration = m.histogram("request_duration_seconds",
		"Time from a client's request to its answer.", long, "method", "server")
	m.own = m.histogram("own_duration_seconds",
		"The gateway's share of a call that took one round trip and no approval.", short, "server")
	m.upstream = m.histogram("upstream_duration_seconds",
		"The upstream's share of such a call, with its queue and its connect.", long, "server")
	m.reloads = m.counter("config_reloads_total", "Reloads of the config, by outcome.", []string{"outcome"}, "ok", "error")
	m.approvals = m.counter("approvals_total", "What has happened to requests for approval.", []string{"server", "event"})
	m.authFailures = m.counter("auth_failures_total",
		"Requests that were refused for their credential.", []string{"reason"}, "missing", "invalid", "issuer_down")
	m.storeOperations = m.counter("store_operations_total", "Operations on the store, by outcome.",
		[]string{"operation", "outcome"})
	m.storeDuration = m.histogram("store_operation_duration_seconds", "Time that an operation on the store took.", short)
	m.forwards = m.counter("forwards_total", "Requests passed to the replica that owns their state, "+
		"by whether it answered.", []string{"outcome"}, "ok", "error")
	m.reloadOK = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "config_last_reload_successful",
		Help: "0 while the file is refused and the last good config is running.",
	})
	m.reloadOK.Set(1)
	return m
}

// Register adds the collectors to a registry.
func (m *Metrics) Register(registry prometheus.Registerer, from Sources) (err error) {
	for _, collector := range append(append(m.all, m.reloadOK), from.collectors()...) {
		err = errors.Join(err, registry.Register(collector))
	}
	return err
}

// Request is the labels of one request.
type Request struct{ Method, Server, Tool, Outcome string }

type series struct {
	count    prometheus.Counter
	duration prometheus.Observer
	// shares makes its series when they are first needed, since only calls have them.
	shares func() (own, upstream prometheus.Observer)
}

// Request records one request. atUpstream is 0 unless its time can be split.
func (m *Metrics) Request(r Request, took, atUpstream time.Duration) {
	m.mu.RLock()
	s := m.bound[r]
	m.mu.RUnlock()
	if s == nil {
		server := r.Server
		s = &series{m.requests.WithLabelValues(r.Method, server, r.Tool, r.Outcome),
			m.duration.WithLabelValues(r.Method, server),
			sync.OnceValues(func() (_, _ prometheus.Observer) {
				return m.own.WithLabelValues(server), m.upstream.WithLabelValues(server)
			})}
		m.mu.Lock()
		m.bound[r] = s
		m.mu.Unlock()
	}
	s.count.Inc()
	s.duration.Observe(took.Seconds())
	if atUpstream > 0 {
		own, upstream := s.shares()
		own.Observe((took - atUpstream).Seconds())
		upstream.Observe(atUpstream.Seconds())
	}
}

func outcomeOf(err error) string {
	if err != nil {
		return "error"
	}
	return "ok"
}

// Reload records one reload.
func (m *Metrics) Reload(err error) {
	m.reloads.WithLabelValues(outcomeOf(err)).Inc()
	if err == nil {
		m.reloadOK.Set(1)
	} else {
		m.reloadOK.Set(0)
	}
}

// Approval records an event: requested, approved, denied, spent or webhook_failed.
func (m *Metrics) Approval(server, event string) { m.approvals.WithLabelValues(server, event).Inc() }

// AuthFailure records a request with no valid credential.
func (m *Metrics) AuthFailure(reason string) { m.authFailures.WithLabelValues(reason).Inc() }

// Forward records a hop to another replica.
func (m *Metrics) Forward(err error) { m.forwards.WithLabelValues(outcomeOf(err)).Inc() }

// Store records an operation on the store.
func (m *Metrics) Store(operation string, took time.Duration, err error) {
	m.storeOperations.WithLabelValues(operation, outcomeOf(err)).Inc()
	m.storeDuration.WithLabelValues().Observe(took.Seconds())
}
