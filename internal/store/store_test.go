package store

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

func unobserved(string, time.Duration, error) {}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func openRedis(t *testing.T, settings config.Store) (*Redis, error) {
	s, err := OpenRedis(settings, unobserved, slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { _ = s.Close() })
	}
	return s, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func later() time.Time { return time.Now().Add(time.Hour) }

func TestTheContract(t *testing.T) {
	t.Run("bbolt", func(t *testing.T) {
		s := must(OpenBolt(t.TempDir(), unobserved, quiet()))
		defer s.Close()
		testContract(t, s, func() (n int) {
			_ = s.db.Load().View(func(tx *bolt.Tx) error { n = tx.Bucket([]byte(Pins)).Stats().KeyN; return nil })
			return n
		})
	})
	t.Run("Valkey", func(t *testing.T) {
		s := must(openRedis(t, config.Store{URL: mcptest.StartValkey(t).URL}))
		testContract(t, s, func() int { return int(s.conn.Load().ZCard(t.Context(), s.conn.Load().indexKey(Pins)).Val()) })
	})
}

// held counts the keys that take room in the bucket Pins.
func testContract(t *testing.T, s Store, held func() int) {
	expect := func(what string, got, want any) {
		t.Helper()
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %.200s, want %v", what, fmt.Sprint(got), want)
		}
	}
	binary := []byte("\x00\xff\r\n")
	expect("Put", errors.Join(s.Put(Pins, "a:*", binary, later()), s.Put(Pins, "brief", binary, time.Now().Add(50*time.Millisecond))), nil)
	expect("Get", must(s.Get(Pins, "a:*")), binary)
	expect("GetMany", must(s.GetMany(Pins, []string{"none", "a:*"})), [][]byte{nil, binary})
	expect("another bucket", must(s.Get(OAuth, "a:*")) == nil, true)
	mcptest.Eventually(t, "a value expires", func() bool { return must(s.Get(Pins, "brief")) == nil })
	expect("List", must(s.List(Pins, "")), []Entry{{"a:*", binary}})
	expect("Sweep", s.Sweep(), nil)
	expect("keys after it", held(), 1)

	expect("Swap for none", must(s.Swap(Pins, "a:*", nil, []byte("x"), later())), false)
	expect("Swap for another", must(s.Swap(Pins, "a:*", []byte("y"), []byte("x"), later())), false)
	expect("Swap to none", must(s.Swap(Pins, "a:*", binary, nil, time.Time{})), true)
	expect("keys after it", held(), 0)

	const many = pageSize + 50
	var winners atomic.Int32
	var racing sync.WaitGroup
	for i := range many {
		racing.Go(func() {
			expect("Put", s.Put(Nonces, fmt.Sprintf("n/%04d", i), binary, later()), nil)
			if must(s.Swap(Nonces, "once", nil, fmt.Append(nil, i), later())) {
				winners.Add(1)
			}
		})
	}
	racing.Wait()
	expect("winners of a race", winners.Load(), 1)
	listed := must(s.List(Nonces, "n/"))
	expect("a long list", []any{len(listed), listed[many-1].Key}, []any{many, fmt.Sprintf("n/%04d", many-1)})
}

func TestAFileInUseOrAStoreOfALaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := must(OpenBolt(dir, unobserved, quiet()))
	if _, err := OpenBolt(dir, unobserved, quiet()); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second Open: %v", err)
	}
	must(0, errors.Join(s.db.Load().Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte("format"), []byte("2")) }), s.Close()))
	if _, err := OpenBolt(dir, unobserved, quiet()); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format: %v", err)
	}
	settings := config.Store{URL: mcptest.StartValkey(t).URL}
	shared := must(openRedis(t, settings))
	shared.conn.Load().Set(t.Context(), shared.conn.Load().key("format"), "2", 0)
	if _, err := openRedis(t, settings); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format in Valkey: %v", err)
	}
}

func TestValkeyWithAPasswordAndMutualTLS(t *testing.T) {
	c := mcptest.NewCertificate(t)
	v := mcptest.StartValkey(t, "--port", "0", "--tls-port", "PORT", "--tls-cert-file", c.CertFile, "--tls-key-file", c.BothFile, "--tls-ca-cert-file", c.CertFile, "--requirepass", "hush")
	good := config.Store{URL: "rediss://127.0.0.1:" + v.Port, Password: "hush", CAFile: c.CertFile, CertFile: c.CertFile, KeyFile: c.BothFile}
	must(0, must(openRedis(t, good)).Put(Pins, "a", []byte("x"), later()))
	wrong, untrusting := good, good
	wrong.Password, untrusting.CAFile = "guess", ""
	for _, settings := range []config.Store{wrong, untrusting} {
		if _, err := openRedis(t, settings); err == nil || strings.Contains(err.Error(), "guess") {
			t.Errorf("%+v: %v", settings, err)
		}
	}
}

func TestASpendCountsOnlyOnceTheStoresReplicaHasIt(t *testing.T) {
	primary := mcptest.StartValkey(t, "--repl-diskless-sync-delay", "0")
	s := must(openRedis(t, config.Store{URL: primary.URL, WaitReplicas: 1}))
	if done, err := s.Swap(Approvals, "alone", nil, []byte("x"), later()); done || !errors.Is(err, ErrUnreplicated) {
		t.Errorf("with no replica: %v, %v", done, err)
	}
	mcptest.StartValkey(t, "--replicaof", "127.0.0.1", primary.Port)
	mcptest.Eventually(t, "a write counts", func() bool { return s.Put(Approvals, "a", []byte("x"), later()) == nil })
}
