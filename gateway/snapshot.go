package gateway

import (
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
	guard     *guard
	sealer    *seal.Sealer
	provider  *sampler.Provider // nil if there is none
	upstreams map[string]*server
	builder   *catalog.Builder // guarded by Gateway.swapping
}

// server is an upstream under one config. A reload that leaves it untouched
// makes a new server around the same Upstream.
type server struct {
	*upstream.Upstream
	name string
	cfg  config.Server
	// fingerprint covers whatever the Upstream was started with.
	fingerprint string
}

// snapshot is what a request sees. It never changes, so reading it takes no lock.
type snapshot struct {
	*generation
	catalog *catalog.Catalog
	// replaced is closed when there is a newer one.
	replaced chan struct{}
}

// publish makes a new snapshot current, and tells clients what changed. It
// reports whether every upstream has settled. Call it with swapping held.
func (g *Gateway) publish(gen *generation) (settled bool) {
	settled = true
	var sources []catalog.Source
	for name, u := range gen.upstreams {
		lists, done := u.Lists()
		hidden := u.cfg.WhenDown == "hide" && u.Health().State == relay.Parked
		sources, settled = append(sources, catalog.Source{Name: name, Server: u.cfg, Lists: lists, Hidden: hidden}), settled && done
	}
	next := &snapshot{generation: gen, catalog: gen.builder.Build(sources), replaced: make(chan struct{})}
	previous := g.current.Swap(next)
	if previous == nil {
		return settled
	}
	close(previous.replaced)
	g.logReports(previous, next)
	g.announce(previous, next)
	return settled
}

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
	for overdue := false; ; {
		g.swapping.Lock()
		if settled := g.publish(g.current.Load().generation); settled || overdue {
			becomeReady()
		}
		g.swapping.Unlock()
		task.Sleep(ctx, rebuildPause)
		select {
		case <-g.changed:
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
