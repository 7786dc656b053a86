package gateway

import (
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/store"
)

// storage is the store, the generated secrets and the audit trail.
type storage struct {
	store store.Store
	// One of redis and bolt is the same store, and the other is nil.
	redis   *store.Redis
	bolt    *store.Bolt
	secrets *datadir.Secrets
	trail   *audit.Trail
}

func openStorage(cfg *config.Config, observe store.Observer, log *slog.Logger) (storage, error) {
	// On a full disk, each file's owner makes the directory once there is room.
	if err := datadir.Create(cfg.DataDir); err != nil && !datadir.IsFull(err) {
		return storage{}, err
	}
	s := storage{secrets: datadir.NewSecrets(cfg.DataDir, log)}
	var err error
	if cfg.Store.URL == "" {
		s.bolt, err = store.OpenBolt(cfg.DataDir, observe, log)
		s.store = s.bolt
	} else {
		s.redis, err = store.OpenRedis(cfg.Store, observe, log)
		s.store = s.redis
	}
	if err != nil {
		return storage{}, err
	}
	s.trail, err = audit.Open(cfg.Audit, cfg.DataDir, s.redis, log)
	if err != nil {
		return storage{}, errors.Join(err, s.store.Close())
	}
	return s, nil
}

func (s storage) isShared() bool { return s.redis != nil }

// recoverDisk writes what a full disk has held up. The keys come before the state that they seal.
func (s storage) recoverDisk() {
	s.secrets.Flush()
	if s.bolt != nil {
		s.bolt.Recover()
	}
}

// slowStoreGauge is not among metrics.Sources, whose exported names are fixed.
func (s storage) slowStoreGauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mcp_gateway_store_slow",
		Help: "1 while the shared store is so slow that plain calls do without it.",
	}, func() float64 {
		if s.store.Slow() && s.store.Up() {
			return 1
		}
		return 0
	})
}

func (s storage) closeStorage() error { return errors.Join(s.trail.Close(), s.store.Close()) }
