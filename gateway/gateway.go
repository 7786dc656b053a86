// Package gateway is one MCP endpoint in front of many upstream servers.
//
// A program embeds it with config.Load and New, and serves the Gateway as an
// http.Handler. The package faces clients: routes, sessions, the merged
// catalog, the call path and the bridge between protocol eras. How an upstream
// is reached and kept alive is the upstream package's business.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/approvals"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/pins"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/sessions"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/tally"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/metrics"
)

const (
	// sweepInterval is how often state that has expired is dropped.
	sweepInterval = 10 * time.Minute
	// catchUpInterval is how often what a store's outage or another replica has left behind is made up for.
	catchUpInterval = 5 * time.Second
	// lastLines is how long the requests that Close has failed have to write their audit lines.
	lastLines = time.Second
)

var errShutdown = errors.New("the gateway is shutting down")

// Option changes what New makes.
type Option func(*Gateway)

// WithLogger sets the log. The default is slog's.
func WithLogger(log *slog.Logger) Option { return func(g *Gateway) { g.log = log } }

// WithRegistry sets where the metrics are registered. The default is a
// registry of the gateway's own, with the Go and process collectors.
func WithRegistry(registry *prometheus.Registry) Option {
	return func(g *Gateway) { g.registry = registry }
}

// WithTracerProvider turns traces on.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(g *Gateway) { g.tracer = provider.Tracer(version.Name) }
}

// Gateway serves the routes of the listen address. It opens no listener itself.
type Gateway struct {
	// Fixed at New.
	log      *slog.Logger
	registry *prometheus.Registry
	metrics  *metrics.Metrics
	store    store.Store
	// shared and replicas are nil unless the store is shared, and tracer unless traces are on.
	shared   *store.Redis
	replicas *replicas.Set
	tracer   trace.Tracer
	// leaving ends when a shutdown begins.
	leaving context.Context
	leave   context.CancelFunc
	// port is that of the listener, once learning has found it.
	port     atomic.Int32
	learning sync.Once
	trail    *audit.Trail
	tasks    *task.Group
	routes   http.Handler
	// ready is closed once the first lists are in, or startup_wait is over.
	ready   chan struct{}
	started time.Time
	// changed says that some upstream's lists or state have.
	changed task.Signal
	// usersChanged says that of some user's own upstream.
	usersChanged task.Signal

	current atomic.Pointer[snapshot]
	// swapping orders the replacements of current.
	swapping sync.Mutex
	reloads  atomic.Pointer[api.Config]

	// Each of these has a lock of its own.
	budget      wire.Budget
	followed    atomic.Int64 // resources and tasks
	work        work
	audience    audience
	running     runningCalls
	questions   questions
	held        heldCalls
	sampling    tally.Minute
	links       tally.Minute
	taskSamples sync.Map // the tasks' questions that the provider is answering
	limiter     auth.Limiter
	keyring     *auth.Keyring
	users       users
	sessions    *sessions.Registry
	approvals   *approvals.Book
	pins        *pins.Keeper
	strangers   strangers
	// These keep what is down from flooding the log.
	issuerTrouble, storeTrouble rate.Sometimes
}

// New opens the store and starts the upstreams, without waiting for any.
// Close must be called.
func New(cfg *config.Config, options ...Option) (_ *Gateway, err error) {
	g := &Gateway{tasks: task.NewGroup(), ready: make(chan struct{}), started: time.Now(), changed: task.NewSignal(), usersChanged: task.NewSignal()}
	for _, option := range options {
		option(g)
	}
	if g.log = cmp.Or(g.log, slog.Default()); g.registry == nil {
		g.registry = prometheus.NewRegistry()
		g.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	if err := checkLoaded(cfg); err != nil {
		return nil, err
	}
	if err := datadir.Create(cfg.DataDir); err != nil {
		return nil, err
	}
	g.metrics = metrics.New()
	if err := g.openStore(cfg); err != nil {
		return nil, err
	}
	sealer := func() *seal.Sealer { return g.current.Load().sealer }
	g.keyring, g.pins, g.approvals = auth.NewKeyring(g.store, g.shared != nil), pins.NewKeeper(g.store), approvals.NewBook(g.store, sealer)
	g.sessions = sessions.NewRegistry(g.store, g.shared != nil)
	g.leaving, g.leave = context.WithCancel(g.tasks.Context())
	g.issuerTrouble.Interval, g.storeTrouble.Interval, g.strangers.lines = time.Minute, time.Minute, rate.NewLimiter(1, 100)
	if err := g.apply(cfg); err != nil {
		return nil, errors.Join(err, g.trail.Close(), g.store.Close())
	}
	if g.shared != nil {
		g.replicas = replicas.Join(g.store, sealer, g.describeSelf, g.log)
	}
	if err := g.metrics.Register(g.registry, metrics.Sources{
		Health: g.health, Pending: g.countPending, Quarantined: g.countQuarantined, Trail: g.trail, Process: g.describeProcess,
	}); err != nil {
		return nil, errors.Join(fmt.Errorf("registering the metrics: %w", err), g.Close())
	}
	g.routes = g.newRouter()
	g.tasks.Go(func(ctx context.Context) { g.keepCatalog(ctx, cfg.StartupWait) })
	g.tasks.Go(g.sweep)
	g.tasks.Go(func(ctx context.Context) {
		for task.Sleep(ctx, catchUpInterval) {
			g.rereadPins()
			g.keyring.Flush()
		}
	})
	return g, nil
}

func (g *Gateway) openStore(cfg *config.Config) (err error) {
	if cfg.Store.URL == "" {
		g.store, err = store.OpenBolt(cfg.DataDir, g.metrics.Store)
	} else {
		g.shared, err = store.OpenRedis(cfg.Store, g.metrics.Store, g.log)
		g.store, g.limiter.Shared = g.shared, g.shared
	}
	if err != nil {
		return err
	}
	if g.trail, err = audit.Open(cfg.Audit, cfg.DataDir, g.shared, g.log); err != nil {
		return errors.Join(err, g.store.Close())
	}
	return nil
}

func (g *Gateway) describeProcess() metrics.Process {
	p := metrics.Process{StoreUp: true, Replicas: 1, Streams: g.audience.count()}
	if g.shared != nil {
		p.StoreUp, p.Replicas = g.shared.Up(), len(g.replicas.All())
	}
	return p
}

// ServeHTTP serves /mcp, the API and the console.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.replicas != nil {
		g.learnPort(r)
	}
	if !g.admitsHostAndOrigin(w, r) {
		return
	}
	// Nearly every request is this one, which has no use for the router's copy of it.
	if r.URL.Path == "/mcp" {
		g.serveView(w, r, "")
		return
	}
	g.routes.ServeHTTP(w, r)
}

// Drain starts a shutdown: /readyz fails, listening streams end, and Drain
// waits until the calls now under way have finished or ctx ends. Requests are
// still served, since a call may be waiting for its client's answer.
func (g *Gateway) Drain(ctx context.Context) {
	finished := g.work.drain()
	if g.replicas != nil {
		// First, so that the streams which end next come back to another owner.
		g.replicas.Beat()
		task.Sleep(ctx, replicas.Notice)
	}
	g.leave()
	g.audience.dismiss()
	select {
	case <-finished:
	case <-ctx.Done():
	}
}

// Close fails the calls that are left, stops every upstream, and closes the store.
func (g *Gateway) Close() error {
	g.work.drain()
	g.audience.dismiss()
	g.swapping.Lock()
	g.tasks.Cancel(errShutdown)
	g.swapping.Unlock()

	s := g.current.Load()
	var stopping sync.WaitGroup
	for _, u := range append(g.users.take(func(*user, *server) bool { return true }), slices.Collect(maps.Values(s.upstreams))...) {
		stopping.Go(func() { u.Close(g.tasks.Context()) })
	}
	stopping.Wait()
	g.tasks.Stop(errShutdown)
	g.held.abandonAll()
	s.provider.Close()
	g.work.awaitAll(lastLines)
	if g.listStrangers(""); g.replicas != nil {
		g.replicas.Close()
	}
	return errors.Join(g.trail.Close(), g.store.Close())
}

func (g *Gateway) sweep(ctx context.Context) {
	for task.Sleep(ctx, sweepInterval) {
		g.audience.forgetAbsent()
		g.sampling.Sweep()
		g.links.Sweep()
		g.limiter.Sweep()
		g.keyring.Sweep()
		g.listStrangers("")
		g.releaseAbsentUsers()
		if g.replicas != nil {
			g.replicas.Sweep()
			g.resealTokens() // a replica with older keys may have stored some since
		}
		if err := g.store.Sweep(); err != nil {
			g.log.Warn("cannot drop expired state", "cause", err)
		}
	}
}
