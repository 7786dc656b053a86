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
	"github.com/mcpgateway/mcp-gateway/gateway/internal/revocations"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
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
	Secrets *datadir.Secrets
	// Limiter and Budget are given each config's limits.
	Limiter *auth.Limiter
	Budget  *wire.Budget
	// Background runs the closing of retired upstreams. Once it is cancelled, Apply fails.
	Background *task.Group
	Log        *slog.Logger
}

// Publisher holds the current snapshot, and replaces it when the config or an upstream's lists change.
type Publisher struct {
	Users       *Users
	Pins        *Pins
	Revocations *revocations.List

	options  Options
	launcher *launcher
	// changed says that a shared upstream's lists or state have changed.
	changed   task.Signal
	announcer *announcer
	// ready is closed once the first lists are in, or startup_wait is over.
	ready   chan struct{}
	started time.Time

	current atomic.Pointer[Snapshot]
	status  atomic.Pointer[api.Config]
	// applyMu lets one config be applied at a time, and guards onApply. Nothing else that
	// replaces current takes a lock: each builds the next snapshot, and swaps it in if no other has.
	applyMu sync.Mutex
	onApply []func()
}

// NewPublisher returns a Publisher that has no snapshot until Apply.
func NewPublisher(options Options) *Publisher {
	p := &Publisher{
		options:   options,
		changed:   task.NewSignal(),
		announcer: newAnnouncer(),
		ready:     make(chan struct{}),
		started:   time.Now(),
	}
	p.launcher = &launcher{options: options, current: p.Current, onChange: p.changed.Raise}
	p.Revocations = revocations.NewList(options.Store, p.renewGeneration)
	p.Pins = newPins(options, p.Current, p.changed.Raise)
	p.Users = &Users{
		launcher: p.launcher,
		pins:     p.Pins,
		current:  p.Current,
		onChange: p.announcer.noteUser,
	}
	return p
}

// Current returns the newest shared snapshot. Users.Snapshot adds one user's own upstreams to it.
func (p *Publisher) Current() *Snapshot { return p.current.Load() }

// IsStoreUp reports whether the store can be read and written.
func (p *Publisher) IsStoreUp() bool { return p.options.Store.Up() }

// Sealer returns the present keys.
func (p *Publisher) Sealer() *seal.Sealer { return p.Current().Sealer }

// OnApply has callback run as soon as each later config is current, before Apply returns. It must not wait for anything.
func (p *Publisher) OnApply(callback func()) {
	p.applyMu.Lock()
	defer p.applyMu.Unlock()
	p.onApply = append(p.onApply, callback)
}

// OnPublish has callback run soon after each change to what any caller sees. No publishing waits for it.
// It may run beside itself.
func (p *Publisher) OnPublish(callback func(Change)) { p.announcer.add(callback) }

// Renotify has the OnPublish callbacks run again soon, for everyone.
func (p *Publisher) Renotify() { p.announcer.noteEveryone() }

// Republish brings the snapshot up to date now, for what cannot wait for Run.
func (p *Publisher) Republish() { p.publishLists() }

// IsUpToDate reports whether a snapshot has the present config, and one upstream's present lists and pins.
func (p *Publisher) IsUpToDate(s *Snapshot, server *Server) bool {
	lists, _ := server.Lists()
	return s.Generation == p.Current().Generation && s.Catalog.IsFrom(server.Name, lists, p.Pins.Known(server.Name))
}

// WithPresentLists returns s with one upstream's present lists and pins. It publishes
// nothing, and waits for no other upstream's work.
func (p *Publisher) WithPresentLists(s *Snapshot, name string) *Snapshot {
	server := s.Server(name)
	if server == nil || p.IsUpToDate(s, server) {
		return s
	}
	section, _ := sectionOf(s.Generation, server, p.Pins, s.Catalog.Section(name))
	return s.with(section)
}

// Run rebuilds the catalog as upstreams change, until ctx ends. It also decides when the gateway is ready.
func (p *Publisher) Run(ctx context.Context, startupWait time.Duration) {
	var announcing sync.WaitGroup
	defer announcing.Wait()
	announcing.Go(func() { p.announcer.run(ctx) })

	becomeReady := sync.OnceFunc(func() { close(p.ready) })
	defer becomeReady()
	waitOver := time.After(startupWait)
	overdue := false
	for {
		published := p.publishLists()
		if len(published.unsettled) == 0 || overdue {
			becomeReady()
		}
		task.Sleep(ctx, RebuildPause)
		select {
		case <-p.changed:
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

// Sweep frees the users who have neither called nor listened for a while, and closes their instances.
func (p *Publisher) Sweep() {
	if len(p.Current().PerUser) > 0 {
		p.announcer.call(Change{Everyone: true}) // each listener takes its user's snapshot, which counts that user as seen
	}
	p.launcher.retire(p.Users.remove(func(u *user, instance *Server) bool {
		return time.Since(u.seen) > max(instance.Config.Pool.SessionIdleTimeout, time.Minute)
	})...)
}

// Close closes every upstream, side by side. Options.Background must be cancelled first.
func (p *Publisher) Close() {
	p.applyMu.Lock() // an Apply that is under way finishes first
	servers := slices.Collect(maps.Values(p.Current().Servers))
	p.applyMu.Unlock()
	servers = append(servers, p.Users.remove(func(*user, *Server) bool { return true })...)

	var closing sync.WaitGroup
	for _, server := range servers {
		closing.Go(func() { server.Close(p.options.Background.Context()) })
	}
	closing.Wait()
}
