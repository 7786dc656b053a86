package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// upstreams reads each upstream's health at scrape time, so that calls pay
// nothing for it and an upstream that a reload removed leaves no series.
type upstreams struct {
	health                                                                          func() map[string]relay.Health
	state, breaker, inFlight, queued, sessions, restarts, callsLimit, sessionsLimit *prometheus.Desc
}

func newUpstreams(health func() map[string]relay.Health) *upstreams {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(prefix+"upstream_"+name, help, append([]string{"server"}, labels...), nil)
	}
	return &upstreams{
		health:        health,
		state:         desc("state", "1 for the state that the upstream is in, 0 for the others.", "state"),
		breaker:       desc("breaker_state", "1 for the state that the upstream's breaker is in, 0 for the others.", "state"),
		inFlight:      desc("calls_in_flight", "Calls that hold one of pool.max_in_flight."),
		queued:        desc("calls_queued", "Calls that wait for one of pool.max_in_flight."),
		sessions:      desc("sessions", "Sessions or children held for callers."),
		restarts:      desc("restarts_total", "Connects after the first."),
		callsLimit:    desc("calls_limit", "pool.max_in_flight."),
		sessionsLimit: desc("sessions_limit", "pool.max_sessions."),
	}
}

func (u *upstreams) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		u.state, u.breaker, u.inFlight, u.queued, u.sessions, u.restarts, u.callsLimit, u.sessionsLimit,
	} {
		out <- desc
	}
}

func (u *upstreams) Collect(out chan<- prometheus.Metric) {
	for server, h := range u.health() {
		gauge := func(desc *prometheus.Desc, value int, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value),
				append([]string{server}, labels...)...)
		}
		oneOf := func(desc *prometheus.Desc, current, state string) {
			if current == state {
				gauge(desc, 1, state)
			} else {
				gauge(desc, 0, state)
			}
		}
		for _, state := range []relay.State{
			relay.Disabled, relay.Connecting, relay.Connected, relay.Degraded, relay.Parked, relay.Dormant,
			relay.Failed, relay.LoginRequired,
		} {
			oneOf(u.state, string(h.State), string(state))
		}
		for _, state := range []string{"closed", "half-open", "open"} {
			oneOf(u.breaker, h.Breaker, state)
		}
		gauge(u.inFlight, h.Pool.InFlight)
		gauge(u.queued, h.Pool.Queued)
		gauge(u.sessions, h.Pool.Sessions)
		gauge(u.callsLimit, h.Pool.MaxInFlight)
		gauge(u.sessionsLimit, h.Pool.MaxSessions)
		out <- prometheus.MustNewConstMetric(u.restarts, prometheus.CounterValue, float64(h.Restarts), server)
	}
}
