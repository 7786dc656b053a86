package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/sampler"
	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// Reload switches to the config that load returns. Upstreams whose entries are
// unchanged keep their connections, and calls under way finish where they
// began. If load fails or the config cannot be applied, the last good one stays,
// and the log, the status and a metric say so.
func (g *Gateway) Reload(load func() (*config.Config, error)) error {
	cfg, err := load()
	if err == nil {
		err = checkLoaded(cfg)
	}
	if err == nil {
		err = g.apply(cfg)
	}
	g.metrics.Reload(err)
	if err != nil {
		status := *g.reloads.Load()
		status.Error, status.ErrorAt = err.Error(), time.Now()
		g.reloads.Store(&status)
		g.log.Error("config reload failed; the last good config stays", "cause", err)
		return err
	}
	if g.replicas != nil {
		g.replicas.Beat() // before a new certificate is served
	}
	g.log.Info("config reloaded")
	return nil
}

// checkLoaded refuses a config that has not passed Load's checks, as with config.BestEffort.
func checkLoaded(cfg *config.Config) error {
	if cfg == nil || len(cfg.Files) == 0 {
		return errors.New("the config must come from config.Load")
	}
	return nil
}

// apply validates, swaps, and then drains what the config no longer has.
func (g *Gateway) apply(cfg *config.Config) error {
	g.swapping.Lock()
	defer g.swapping.Unlock()
	if g.tasks.Context().Err() != nil {
		return errShutdown
	}
	old := new(generation)
	if current := g.current.Load(); current != nil {
		old = current.generation
		var err error
		if cfg, err = keepFixed(cfg, old.cfg); err != nil {
			return err
		}
	}
	gen, err := g.newGeneration(cfg, old)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		g.log.Warn("config", "warning", warning)
	}
	g.resealTokens()
	g.budget.SetLimit(int64(cfg.Limits.BufferedBytes))
	g.limiter.Configure(cfg.RateLimits)
	for name, entry := range cfg.Servers {
		if gen.upstreams[name] = g.startServer(cfg, name, old.upstreams[name]); entry.Catalog == "user" && entry.Enabled && entry.Problem == "" {
			gen.perUser = append(gen.perUser, name)
		}
	}
	g.publish(gen)
	g.reloads.Store(&api.Config{LoadedAt: time.Now(), Warnings: cfg.Warnings})

	for name, u := range old.upstreams {
		if kept := gen.upstreams[name]; kept == nil || kept.Upstream != u.Upstream {
			g.retire(u)
		}
	}
	g.retire(g.users.take(func(_ *user, u *server) bool {
		return gen.upstreams[u.name] == nil || gen.upstreams[u.name].fingerprint != u.fingerprint
	})...)
	old.provider.Close()
	return nil
}

func (g *Gateway) resealTokens() {
	if err := g.keyring.Reseal(); err != nil {
		g.log.Warn("cannot seal the stored tokens with the first of secret_keys; keep the older keys until this warning stops", "cause", err)
	}
}

// retire closes upstreams once their calls have finished.
func (g *Gateway) retire(servers ...*server) {
	for _, u := range servers {
		finish := func(ctx context.Context) {
			u.Close(ctx)
			// A child may have held a port or a lock that its successor was failing for.
			if next := g.current.Load().upstreams[u.name]; next != nil && u.cfg.IsChild() && u.cfg.Catalog != "user" {
				if h := next.Health(); h.State != relay.Connected && h.LastError != "" {
					next.Reconnect()
				}
			}
		}
		if !g.tasks.Go(finish) {
			u.Close(g.tasks.Context())
		}
	}
}

// keepFixed returns cfg with the settings that only a restart can change as they are now.
func keepFixed(cfg, running *config.Config) (*config.Config, error) {
	if cfg.Auth.Implied && running.Auth.Enabled() {
		return nil, errors.New("auth is gone, which would admit everyone; if that is meant, set auth.anonymous: true or restart the gateway")
	}
	if running.Store.URL != "" && len(cfg.SecretKeys) == 0 {
		return nil, errors.New("secret_keys is gone, and the store needs it until the gateway is restarted")
	}
	kept := *cfg
	kept.Warnings = slices.Clone(cfg.Warnings)
	for key, changed := range map[string]bool{
		"listen": cfg.Listen != running.Listen, "ops_listen": cfg.OpsListen != running.OpsListen, "data_dir": cfg.DataDir != running.DataDir,
		"tls": (cfg.TLS.Cert == "") != (running.TLS.Cert == ""), "log.format": cfg.Log.Format != running.Log.Format, "audit": cfg.Audit != running.Audit,
		"store": cfg.Store != running.Store,
	} {
		if changed {
			kept.Warnings = append(kept.Warnings, key+" has changed, which takes a restart")
		}
	}
	kept.Listen, kept.OpsListen, kept.DataDir, kept.Log.Format = running.Listen, running.OpsListen, running.DataDir, running.Log.Format
	if kept.Audit, kept.Store = running.Audit, running.Store; (cfg.TLS.Cert == "") != (running.TLS.Cert == "") {
		kept.TLS = running.TLS
	}
	return &kept, nil
}

func (g *Gateway) newGeneration(cfg *config.Config, old *generation) (gen *generation, err error) {
	adminToken, keys := cfg.AdminToken, cfg.SecretKeys
	if adminToken == "" {
		if adminToken, err = datadir.Secret(cfg.DataDir, datadir.AdminToken); err != nil {
			return nil, fmt.Errorf("the admin token: %w", err)
		}
	}
	if len(keys) == 0 {
		key, err := datadir.Secret(cfg.DataDir, datadir.SecretKey)
		if err != nil {
			return nil, fmt.Errorf("the secret key: %w", err)
		}
		keys = []string{key}
	}
	gen = &generation{
		cfg: cfg, auth: auth.New(cfg.Auth, adminToken, old.auth), guard: newGuard(cfg), provider: sampler.NewProvider(cfg.SamplingProvider),
		upstreams: map[string]*server{}, builder: catalog.NewBuilder(cfg), certificates: certificatesOf(cfg, old.certificates),
	}
	if gen.policy, err = auth.NewPolicy(cfg); err != nil {
		return nil, err
	}
	if gen.sealer, err = seal.New(keys); err != nil {
		return nil, err
	}
	// Last, because it is the one step that a failure after it could not take back.
	return gen, g.keyring.Rekey(keys, gen.sealer, baseURL(cfg, cfg.Listen))
}

func (g *Gateway) setupOf(cfg *config.Config, s *server) relay.Setup {
	setup := relay.Setup{Name: s.name, Server: s.cfg, Limits: cfg.Limits, Budget: &g.budget, Log: g.log, Store: g.store, Changed: g.changed.Raise}
	if cfg.MalwareCheck.Enabled && s.cfg.IsChild() {
		setup.MalwareCheck = cfg.MalwareCheck.URL
	}
	if s.credentials != nil {
		setup.Credentials = s.credentials
	}
	return setup
}

// startServer keeps the running upstream if nothing that it depends on has changed.
func (g *Gateway) startServer(cfg *config.Config, name string, old *server) *server {
	s := &server{name: name, cfg: cfg.Servers[name], credentials: g.keyring.Credentials(name, cfg.Servers[name])}
	s.identity = s.cfg.Identity()
	switch {
	case old != nil && old.identity == s.identity:
		s.identitySince = old.identitySince
	case g.current.Load() != nil:
		s.identitySince = time.Now()
	}
	setup := g.setupOf(cfg, s)
	s.fingerprint, setup.Idle = fingerprint(setup), s.cfg.Catalog == "user"
	switch {
	case old == nil:
	case old.fingerprint == s.fingerprint:
		if s.Upstream, s.credentials = old.Upstream, old.credentials; s.Health().State == relay.Parked {
			s.Reconnect()
		}
		return s
	case !setup.Idle && old.identity == s.identity:
		// The same server with other settings, such as a rotated secret: its tools stay listed meanwhile.
		setup.Inherited, _ = old.Lists()
	}
	s.Upstream = upstream.New(setup)
	return s
}

// fingerprint leaves out the keys that the gateway applies by itself, so that changing those reconnects nothing.
func fingerprint(setup relay.Setup) string {
	s, limits := setup.Server, setup.Limits
	s.Prefix, s.Trust, s.WhenDown, s.MaxResultChars, s.Pin, s.Approval = "", "", "", 0, false, config.Approval{}
	s.Tools = config.Tools{Resources: s.Tools.Resources, Prompts: s.Tools.Prompts}
	s.Sampling, s.Elicitation = config.Sampling{Enabled: s.Sampling.Enabled}, config.Elicitation{Enabled: s.Elicitation.Enabled}

	hash := sha256.New()
	hash.Write(wire.Encode([]any{s, setup.MalwareCheck, limits.ResponseBytes, limits.JSONDepth, limits.ListPages, limits.ToolsPerServer}))
	for _, path := range append([]string{s.SSLVerify, s.ClientKey}, s.ClientCert...) {
		if path != "" && path != "true" && path != "false" {
			content, _ := os.ReadFile(path) // connecting will say why not
			hash.Write(content)
		}
	}
	return string(hash.Sum(nil))
}
