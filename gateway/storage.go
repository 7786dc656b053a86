package gateway

import (
	"errors"
	"log/slog"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/store"
)

// storage is the store and the audit trail.
type storage struct {
	store store.Store
	// redis is the same store if replicas share it, and otherwise nil.
	redis *store.Redis
	trail *audit.Trail
}

func openStorage(cfg *config.Config, observe store.Observer, log *slog.Logger) (storage, error) {
	if err := datadir.Create(cfg.DataDir); err != nil {
		return storage{}, err
	}
	var s storage
	var err error
	if cfg.Store.URL == "" {
		s.store, err = store.OpenBolt(cfg.DataDir, observe)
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

func (s storage) closeStorage() error { return errors.Join(s.trail.Close(), s.store.Close()) }
