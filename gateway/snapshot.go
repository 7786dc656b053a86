package gateway

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/sampler"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// rebuildPause lets changes that come together, as at start, share one rebuild.
const rebuildPause = 10 * time.Millisecond

// generation is all that follows from one config.
type generation struct {
	cfg       *config.Config
	auth      *auth.Authenticator
	policy    *auth.Policy
	guard     *guard
	sealer    *seal.Sealer
	provider  *sampler.Provider // nil if there is none
	upstreams map[string]*server
	// perUser names the upstreams that each user has an instance of. Here they are placeholders.
	perUser []string
	// certificates are digests, if TLS is on.
	certificates [][]byte
	builder      *catalog.Builder
}

// server is an upstream under one config. A reload that leaves it untouched
// makes a new server around the same Upstream.
type server struct {
	*upstream.Upstream
	name string
	cfg  config.Server
	// identity is cfg.Identity. identitySince is when a reload last changed it, if one has.
	identity      string
	identitySince time.Time
	// fingerprint covers whatever the Upstream was started with.
	fingerprint string
	credentials *auth.Credentials // may be nil
	started     time.Time
}

// snapshot is what a request sees. It never changes, so reading it takes no lock.
type snapshot struct {
	*generation
	catalog *catalog.Catalog
	// own holds one user's instances of the upstreams in perUser.
	own map[string]*server
	// unsettledSince is when one of those was started that has not been heard from; zero if none.
	unsettledSince time.Time
	// sources are what the catalog was built from.
	sources []catalog.Source
	// replaced is closed when there is a newer one.
	replaced chan struct{}
}

// publish makes a new snapshot current, and tells clients what changed. It
// reports whether every upstream has settled. Call it with swapping held.
func (g *Gateway) publish(gen *generation) (settled bool) {
	next := &snapshot{generation: gen, replaced: make(chan struct{})}
	settled = true
	for _, u := range gen.upstreams {
		source, done := g.sourceOf(u)
		next.sources, settled = append(next.sources, source), settled && done
	}
	previous := g.current.Load()
	var earlier *catalog.Catalog
	if previous != nil && previous.generation == gen {
		earlier = previous.catalog
	}
	next.catalog = gen.builder.Build(next.sources, earlier, nil)
	for name := range gen.upstreams {
		g.noteQuarantines(name, earlier, next.catalog)
	}
	if g.current.Store(next); previous != nil {
		close(previous.replaced)
		g.logReports(previous, next)
		g.announce()
	}
	return settled
}

func (g *Gateway) sourceOf(u *server) (_ catalog.Source, settled bool) {
	lists, settled := u.Lists()
	return catalog.Source{Name: u.name, Server: u.cfg, Lists: lists, Pins: g.pinsOf(u, lists), Hidden: u.cfg.WhenDown == "hide" && u.Health().State == relay.Parked}, settled
}

// republish brings the snapshot up to date now, for what cannot wait for keepCatalog.
func (g *Gateway) republish() {
	g.swapping.Lock()
	defer g.swapping.Unlock()
	g.publish(g.current.Load().generation)
}

// upstream returns the upstream that serves this snapshot's callers under a name, or nil.
func (s *snapshot) upstream(name string) *server { return cmp.Or(s.own[name], s.upstreams[name]) }

func (g *Gateway) logReports(previous, next *snapshot) {
	const mostLogged = 20
	for name := range next.upstreams {
		known := map[string]bool{}
		for _, report := range previous.catalog.Reports(name) {
			known[report] = true
		}
		reports := next.catalog.Reports(name)
		for _, report := range reports[:min(len(reports), mostLogged)] {
			if !known[report] {
				g.log.Warn("catalog", "server", name, "report", report)
			}
		}
	}
}

// keepCatalog rebuilds the catalog as upstreams change, and decides when the gateway is ready.
func (g *Gateway) keepCatalog(ctx context.Context, startupWait time.Duration) {
	becomeReady := sync.OnceFunc(func() { close(g.ready) })
	defer becomeReady()
	waited := time.After(startupWait)
	for overdue, shared := false, true; ; {
		g.swapping.Lock()
		if !shared {
			g.announce()
		} else if settled := g.publish(g.current.Load().generation); settled || overdue {
			becomeReady()
		}
		g.swapping.Unlock()
		task.Sleep(ctx, rebuildPause)
		shared = true
		select {
		case <-g.changed:
		case <-g.usersChanged:
			shared = false
		case <-waited:
			overdue = true
		case <-ctx.Done():
			return
		}
	}
}

func (g *Gateway) isReady() bool {
	select {
	case <-g.ready:
		return true
	default:
		return false
	}
}

func (g *Gateway) health() map[string]relay.Health {
	health := map[string]relay.Health{}
	for name, u := range g.current.Load().upstreams {
		health[name] = u.Health()
	}
	return health
}
