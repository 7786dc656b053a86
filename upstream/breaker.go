package upstream

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/share"
)

// A call's outcome, as the breaker counts it, is one of these errors, or nil if the upstream answered.
var (
	errFailed    = errors.New("the upstream failed")
	errUncounted = errors.New("the outcome says nothing about the upstream")
)

// sessionLostError is errFailed for a call that was lost with a connection which all of a session's calls share, as
// when a child exits. Any of those calls may have caused it, so it counts once for each caller, and never as "others fail".
type sessionLostError struct{ session *session }

func (sessionLostError) Error() string { return "the session was lost" }
func (sessionLostError) Unwrap() error { return errFailed }

// shortestRun is the least time for which a run of failures is remembered.
const shortestRun = time.Minute

// failureMemory is how long past the end of a pause a caller's failures are sure to be remembered.
const failureMemory = 10 * time.Minute

// breaker stops calls that keep failing. One caller's failures pause that caller, whose arguments
// may be the cause. The circuit opens for everyone when a probe fails too, or when others fail.
type breaker struct {
	server   string
	settings config.Breaker
	log      *slog.Logger

	mu      sync.Mutex
	circuit *circuit
	// run counts each caller's failures since the upstream last answered anyone.
	run map[string]int
	// answers counts the calls that the upstream has answered, other than on callers' own children.
	answers uint64
	// runGrewAt is the time of the last failure in run.
	runGrewAt time.Time
	// failing has the parties whose last counted call failed.
	failing map[party]*failures
	// sweepAt is the size of failing at which old entries are dropped.
	sweepAt int
}

// party is what failures are counted under.
type party struct {
	// caller is a ShareKey. The sole caller's failures need no second opinion.
	caller string
	// child is set for a call to a caller's own child, which says nothing about anyone else's child.
	child poolKey
}

func (a party) hasOwnChild() bool { return a.child != primaryKey }

// failures is one party's failures in a row.
type failures struct {
	count int
	last  time.Time
	// lostSession is the last session whose loss was counted.
	lostSession *session
	// pausedUntil is zero until count reaches the threshold.
	pausedUntil time.Time
}

func (f *failures) paused() bool { return f != nil && !f.pausedUntil.IsZero() }

// permit is the breaker's leave for one call, whose outcome must go to record.
type permit struct {
	party
	// done takes the outcome for the circuit. It is nil for a call to a caller's own child.
	done func(error)
	// circuitTrial and callerTrial mark the call that is let through after a cooldown.
	circuitTrial, callerTrial bool
}

func newBreaker(server string, settings config.Breaker, log *slog.Logger) *breaker {
	return &breaker{
		server:   server,
		settings: settings,
		log:      log,
		circuit:  newCircuit(settings.Cooldown, log),
		run:      map[string]int{},
		failing:  map[party]*failures{},
	}
}

// allow lets a call through, or returns the refusal for its client.
func (b *breaker) allow(a party) (permit, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.failing[a]
	if own.paused() && time.Until(own.pausedUntil) > 0 {
		wait := time.Until(own.pausedUntil)
		return permit{}, fault.New(fault.BreakerOpen,
			"This user's calls to the server %s keep failing, so they are paused. Nothing was sent. "+
				"Do not retry for %s, and then not with the same arguments.", b.server, fault.Seconds(wait)).After(wait)
	}
	p := permit{party: a, callerTrial: own.paused()}
	if !a.hasOwnChild() {
		var wait time.Duration
		p.done, p.circuitTrial, wait = b.circuit.allow()
		if p.done == nil {
			return permit{}, fault.New(fault.BreakerOpen,
				"The server %s keeps failing, so calls to it are paused. Nothing was sent. Do not retry for %s.",
				b.server, fault.Seconds(wait)).After(wait)
		}
	}
	if p.callerTrial {
		own.pausedUntil = time.Now().Add(trialTimeout)
	}
	return p, nil
}

// record counts a call's outcome. If it asks for a probe, the probe's outcome must go to recordProbe.
func (b *breaker) record(p permit, outcome error) (needsProbe bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.failing[p.party]
	// A call that began before its caller was paused, or before the circuit opened, decides nothing.
	late := (own.paused() && !p.callerTrial) || (!p.hasOwnChild() && !b.circuit.closed() && !p.circuitTrial)
	switch {
	case late:
		outcome = errUncounted
	case outcome == nil:
		b.recordSuccessLocked(p)
	case errors.Is(outcome, errFailed):
		return b.recordFailureLocked(p, outcome)
	case own.paused():
		own.pausedUntil = time.Now() // the next call is the trial
	}
	b.tellCircuitLocked(p, outcome)
	return false
}

func (b *breaker) recordSuccessLocked(p permit) {
	delete(b.failing, p.party)
	if !p.hasOwnChild() {
		b.answers++
		clear(b.run)
	}
}

func (b *breaker) recordFailureLocked(p permit, failure error) (needsProbe bool) {
	lost, _ := errors.AsType[sessionLostError](failure)
	if p.hasOwnChild() {
		b.countLocked(p.party, nil)
		return false
	}
	if lost.session == nil || p.caller == share.Sole {
		b.extendRunLocked(p.caller)
		if b.runBlamesUpstreamLocked(p) {
			b.tellCircuitLocked(p, errFailed)
			return false
		}
	}
	paused := p.caller != share.Sole && b.countLocked(p.party, lost.session)
	if paused || p.circuitTrial {
		return true
	}
	b.tellCircuitLocked(p, errUncounted)
	return false
}

// extendRunLocked starts afresh after a quiet time, so that two users' mistakes on different days are not one outage.
func (b *breaker) extendRunLocked(caller string) {
	if caller != share.Sole && time.Since(b.runGrewAt) > max(b.settings.Cooldown, shortestRun) {
		clear(b.run)
	}
	b.run[caller]++
	b.runGrewAt = time.Now()
}

// runBlamesUpstreamLocked reports whether the run of failures is more than one caller's doing.
// The caller with the most failures counts once, so that a loop does not lower the threshold for the rest.
func (b *breaker) runBlamesUpstreamLocked(p permit) bool {
	if p.caller == share.Sole {
		return p.circuitTrial || b.run[share.Sole] >= b.settings.Threshold
	}
	var total, most int
	for _, count := range b.run {
		total += count
		most = max(most, count)
	}
	return len(b.run) > 1 && 1+total-most >= b.settings.Threshold
}

// countLocked adds a failure to a party, and reports whether that pauses it. lostSession may be nil.
func (b *breaker) countLocked(a party, lostSession *session) (paused bool) {
	own := b.failing[a]
	if own == nil {
		b.sweepLocked()
		own = new(failures)
		b.failing[a] = own
	}
	if lostSession != nil && lostSession == own.lostSession {
		return false
	}
	own.lostSession = lostSession
	own.count++
	own.last = time.Now()
	if own.count < b.settings.Threshold {
		return false
	}
	own.pausedUntil = own.last.Add(b.settings.Cooldown)
	source, subject := identity.Split(cmp.Or(a.child.user, a.caller))
	b.log.Warn("paused a user whose calls keep failing",
		"user", subject, "source", source, "cooldown", b.settings.Cooldown.String())
	return true
}

// sweepLocked forgets old failures whenever the parties have doubled.
func (b *breaker) sweepLocked() {
	if len(b.failing) < b.sweepAt {
		return
	}
	maps.DeleteFunc(b.failing, func(_ party, f *failures) bool {
		return time.Since(f.last) > b.settings.Cooldown+failureMemory
	})
	b.sweepAt = 2 * len(b.failing)
}

func (b *breaker) answerCount() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.answers
}

// recordProbe opens the circuit if the probe failed, unless the upstream has answered a call since answersBefore.
// A probe that works does not close the circuit, since an upstream can answer a ping and fail every call.
func (b *breaker) recordProbe(p permit, outcome error, answersBefore uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if outcome == nil || b.answers != answersBefore {
		outcome = errUncounted
	}
	b.tellCircuitLocked(p, outcome)
}

func (b *breaker) tellCircuitLocked(p permit, outcome error) {
	if p.done == nil {
		return
	}
	if errors.Is(outcome, errFailed) {
		b.clearCallersLocked()
	}
	p.done(outcome)
}

// clearCallers ends the pauses of callers who share the upstream, once it has turned out to be at fault.
func (b *breaker) clearCallers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clearCallersLocked()
}

func (b *breaker) clearCallersLocked() {
	clear(b.run)
	maps.DeleteFunc(b.failing, func(a party, _ *failures) bool { return !a.hasOwnChild() })
}

// closeCircuit replaces the circuit, which gobreaker cannot reset.
func (b *breaker) closeCircuit() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.circuit.closed() {
		b.log.Info("breaker closed")
	}
	b.circuit = newCircuit(b.settings.Cooldown, b.log)
}

// reset closes the circuit, and forgets every failure.
func (b *breaker) reset() {
	b.closeCircuit()
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.run)
	clear(b.failing)
}

func (b *breaker) closed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.circuit.closed()
}

// state returns the circuit's state, the end of its cooldown if it is open, and how many users are paused.
func (b *breaker) state() (state string, until time.Time, pausedUsers int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	paused := map[string]bool{}
	for a, own := range b.failing {
		if time.Until(own.pausedUntil) > 0 {
			paused[a.caller] = true
		}
	}
	state, until = b.circuit.state()
	return state, until, len(paused)
}
