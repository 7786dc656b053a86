package snapshot

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// RebuildPause lets changes that come together, as at start, share one rebuild.
const RebuildPause = 10 * time.Millisecond

// Options are what a Publisher needs.
type Options struct {
	Store   store.Store
	Trail   *audit.Trail
	Keyring *auth.Keyring
	// Limiter and Budget are given each config's limits.
	Limiter *auth.Limiter
	Budget  *wire.Budget
	// Background runs the closing of retired upstreams. Once it is cancelled, Apply fails.
	Background *task.Group
	Log        *slog.Logger
}

// Publisher holds the current snapshot, and replaces it when the config or an upstream's lists change.
type Publisher struct {
	Users *Users
	Pins  *Pins

	options  Options
	launcher *launcher
	// changed says that a shared upstream's lists or state have changed.
	changed task.Signal
	// renotify asks for the OnPublish callbacks without a new shared snapshot.
	renotify task.Signal
	// ready is closed once the first lists are in, or startup_wait is over.
	ready   chan struct{}
	started time.Time

	current atomic.Pointer[Snapshot]
	status  atomic.Pointer[api.Config]
	// publishMu orders the replacements of current, and the callbacks.
	publishMu sync.Mutex
	callbacks []func()
}

// NewPublisher returns a Publisher that has no snapshot until Apply.
func NewPublisher(options Options) *Publisher {
	p := &Publisher{
		options:  options,
		changed:  task.NewSignal(),
		renotify: task.NewSignal(),
		ready:    make(chan struct{}),
		started:  time.Now(),
	}
	p.launcher = &launcher{options: options, current: p.Current, onChange: p.changed.Raise}
	p.Pins = newPins(options, p.Current, p.changed.Raise)
	p.Users = &Users{
		launcher: p.launcher,
		pins:     p.Pins,
		current:  p.Current,
		onChange: p.renotify.Raise,
		byID:     map[string]*user{},
	}
	return p
}

// Current returns the newest shared snapshot. Users.Snapshot adds one user's own upstreams to it.
func (p *Publisher) Current() *Snapshot { return p.current.Load() }

// Sealer returns the present keys.
func (p *Publisher) Sealer() *seal.Sealer { return p.Current().Sealer }

// OnPublish has callback run after each change to what any caller sees. Callbacks never run side by side.
func (p *Publisher) OnPublish(callback func()) {
	p.publishMu.Lock()
	defer p.publishMu.Unlock()
	p.callbacks = append(p.callbacks, callback)
}

// Renotify has the OnPublish callbacks run again soon.
func (p *Publisher) Renotify() { p.renotify.Raise() }

// Republish brings the snapshot up to date now, for what cannot wait for Run.
func (p *Publisher) Republish() {
	p.publishMu.Lock()
	defer p.publishMu.Unlock()
	p.publish(p.Current().Generation)
}

// IsUpToDate reports whether a snapshot has the present config, and one upstream's present lists and pins.
func (p *Publisher) IsUpToDate(s *Snapshot, server *Server) bool {
	lists, _ := server.Lists()
	return s.Generation == p.Current().Generation && s.Catalog.IsFrom(server.Name, lists, p.Pins.Known(server.Name))
}

// publish makes a new snapshot current, and reports whether every upstream has settled. Call it with publishMu held.
func (p *Publisher) publish(gen *Generation) (settled bool) {
	next := &Snapshot{Generation: gen, replaced: make(chan struct{})}
	settled = true
	for _, server := range gen.Servers {
		source, serverSettled := sourceOf(server, p.Pins)
		next.sources = append(next.sources, source)
		if !serverSettled {
			settled = false
			next.noteUnsettled(server)
		}
	}
	previous := p.Current()
	var earlier *catalog.Catalog
	if previous != nil && previous.Generation == gen {
		earlier = previous.Catalog
	}
	next.Catalog = gen.builder.Build(next.sources, earlier, nil)
	for name := range gen.Servers {
		p.Pins.auditQuarantines(name, earlier, next.Catalog)
	}

	p.current.Store(next)
	if previous != nil {
		close(previous.replaced)
		logNewReports(p.options.Log, previous, next)
	}
	p.runCallbacks()
	return settled
}

// runCallbacks must be called with publishMu held.
func (p *Publisher) runCallbacks() {
	for _, callback := range p.callbacks {
		callback()
	}
}

func sourceOf(server *Server, pinned *Pins) (_ catalog.Source, settled bool) {
	lists, settled := server.Lists()
	return catalog.Source{
		Name:   server.Name,
		Server: server.Config,
		Lists:  lists,
		Pins:   pinned.setFor(server, lists),
		Hidden: server.Config.WhenDown == "hide" && server.Health().State == relay.Parked,
	}, settled
}

func logNewReports(log *slog.Logger, previous, next *Snapshot) {
	const mostLogged = 20
	for name := range next.Servers {
		known := map[string]bool{}
		for _, report := range previous.Catalog.Reports(name) {
			known[report] = true
		}
		reports := next.Catalog.Reports(name)
		for _, report := range reports[:min(len(reports), mostLogged)] {
			if !known[report] {
				log.Warn("catalog", "server", name, "report", report)
			}
		}
	}
}

// Run rebuilds the catalog as upstreams change, until ctx ends. It also decides when the gateway is ready.
func (p *Publisher) Run(ctx context.Context, startupWait time.Duration) {
	becomeReady := sync.OnceFunc(func() { close(p.ready) })
	defer becomeReady()
	waitOver := time.After(startupWait)
	overdue, rebuild := false, true
	for {
		p.publishMu.Lock()
		if rebuild {
			settled := p.publish(p.Current().Generation)
			if settled || overdue {
				becomeReady()
			}
		} else {
			p.runCallbacks()
		}
		p.publishMu.Unlock()

		task.Sleep(ctx, RebuildPause)
		rebuild = true
		select {
		case <-p.changed:
		case <-p.renotify:
			rebuild = false
		case <-waitOver:
			overdue = true
		case <-ctx.Done():
			return
		}
	}
}

// IsReady reports whether every upstream has answered, or startup_wait has passed.
func (p *Publisher) IsReady() bool {
	select {
	case <-p.ready:
		return true
	default:
		return false
	}
}

// AwaitReady waits for IsReady, but no longer than until the Publisher is this old.
func (p *Publisher) AwaitReady(ctx context.Context, age time.Duration) {
	if !p.IsReady() {
		task.Await(ctx, p.ready, age-time.Since(p.started))
	}
}

// Sweep closes the instances of users who have neither called nor listened for a while.
func (p *Publisher) Sweep() {
	p.publishMu.Lock()
	p.runCallbacks() // each listener takes its user's snapshot, which counts that user as seen
	p.publishMu.Unlock()
	p.launcher.retire(p.Users.remove(func(u *user, instance *Server) bool {
		return time.Since(u.seen) > max(instance.Config.Pool.SessionIdleTimeout, time.Minute)
	})...)
}

// Close closes every upstream, side by side. Options.Background must be cancelled first.
func (p *Publisher) Close() {
	p.publishMu.Lock() // an Apply that is under way finishes first
	servers := slices.Collect(maps.Values(p.Current().Servers))
	p.publishMu.Unlock()
	servers = append(servers, p.Users.remove(func(*user, *Server) bool { return true })...)

	var closing sync.WaitGroup
	for _, server := range servers {
		closing.Go(func() { server.Close(p.options.Background.Context()) })
	}
	closing.Wait()
}
