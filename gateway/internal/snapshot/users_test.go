package snapshot

import (
	"log/slog"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/drain"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/views"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startPublisher applies a config with the shared upstream "all" and the per-user upstream "own". It does not call Run.
func startPublisher(t *testing.T) *Publisher {
	dir, up, log := t.TempDir(), mcptest.Start(t, "http", mcptest.Options{}), slog.New(slog.DiscardHandler)
	cfg, err := config.Load(mcptest.WriteFile(t, dir, "config.yaml", `data_dir: .
auth: {api_keys: [{subject: alice, key: alice-key}]}
mcp_servers: {all: {`+up.Config+`}, own: {catalog: user, `+up.Config+`}}`))
	check(t, err)
	db, err := store.OpenBolt(dir, func(string, time.Duration, error) {}, log)
	check(t, err)
	trail, err := audit.Open(cfg.Audit, dir, nil, log)
	check(t, err)
	background := task.NewGroup()
	p := NewPublisher(Options{
		Store: db, Trail: trail, Keyring: auth.NewKeyring(db, false), Limiter: new(auth.Limiter),
		Secrets: datadir.NewSecrets(dir, log), Budget: new(wire.Budget), Background: background, Log: log,
	})
	check(t, p.Apply(cfg))
	t.Cleanup(func() {
		background.Cancel(drain.ErrShutdown)
		p.Close()
		background.Stop(drain.ErrShutdown)
		check(t, trail.Close())
		check(t, db.Close())
	})
	mcptest.Eventually(t, "the shared lists", func() bool { return len(p.publishLists().unsettled) == 0 })
	return p
}

// visit returns a user's snapshot, once it has their own tools.
func visit(t *testing.T, p *Publisher, caller *identity.Caller) (s *Snapshot) {
	t.Helper()
	mcptest.Eventually(t, "the user's lists", func() bool {
		s = p.Users.Snapshot(p.Current(), caller, p.Current().Policy.For(caller, views.Default))
		return !s.AwaitsLists() && s.Catalog.Find(relay.Tools, "own__write") != nil
	})
	return s
}

func callerNamed(name string) *identity.Caller {
	return identity.New("key", name)
}

func awaitFreed[T any](t *testing.T, what string, pointer weak.Pointer[T]) {
	t.Helper()
	mcptest.Eventually(t, what+" is freed", func() bool {
		runtime.GC()
		return pointer.Value() == nil
	})
}

func TestUsersShareTheSharedSectionsAndTheirEqualLists(t *testing.T) {
	t.Parallel()
	p := startPublisher(t)
	alice, bob := visit(t, p, callerNamed("alice")), visit(t, p, callerNamed("bob"))
	if alice.Server("own").Upstream == bob.Server("own").Upstream {
		t.Fatal("they have one instance")
	}
	if alice.Catalog.Section("all") != p.Current().Catalog.Section("all") {
		t.Error("the shared upstream's section was copied")
	}
	hers, _ := alice.Server("own").Lists()
	his, _ := bob.Server("own").Lists()
	if &hers.Items[relay.Tools][0] != &his.Items[relay.Tools][0] {
		t.Error("each has a copy of the upstream's list")
	}
	if alice.Catalog.Find(relay.Tools, "own__write") != bob.Catalog.Find(relay.Tools, "own__write") {
		t.Error("each has a copy of the entries")
	}
}

func TestAnIdleUserIsFreedAndCanComeBack(t *testing.T) {
	t.Parallel()
	p, alice := startPublisher(t), callerNamed("alice")
	visit(t, p, alice)
	shared := weak.Make(p.Current())
	p.Republish()
	awaitFreed(t, "the shared snapshot that the user last saw", shared)

	s := visit(t, p, alice)
	entry, instance := weak.Make(s.Catalog.Find(relay.Tools, "own__write")), weak.Make(s.Server("own").Upstream)
	u := p.Users.lockUser(alice)
	u.seen = time.Now().Add(-24 * time.Hour)
	u.mu.Unlock()
	record := weak.Make(u)
	p.Sweep()
	awaitFreed(t, "the instance", instance)
	awaitFreed(t, "the user's tool", entry)
	awaitFreed(t, "the user", record)

	if back := visit(t, p, alice); back.Catalog.Find(relay.Tools, "all__write") == nil {
		t.Error("the user came back to no shared tools")
	}
}
