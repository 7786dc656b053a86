package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpgateway/mcp-gateway/internal/task"
)

// This file knows whether the store is down or slow.

const (
	probeInterval = 250 * time.Millisecond
	// The store is slow once slowProbes in a row have taken over slowTime, or one has taken stallTime.
	slowTime, slowProbes = 150 * time.Millisecond, 3
	stallTime            = 700 * time.Millisecond
	// quickProbes in a row end that.
	quickProbes = 4
)

// ErrSlow is for an operation that was not tried, because its caller can do without a store that is slow.
var ErrSlow = errors.New("the store is slow")

// Up reports whether the store answered when it was last asked.
func (s *Redis) Up() bool { return s.outage.Load() == nil }

// Slow reports whether the store takes so long that plain calls should do without it.
func (s *Redis) Slow() bool { return s.slow.Load() }

// monitor times the store while it is up, and connects again while it is down.
func (s *Redis) monitor(ctx context.Context) {
	slow, quick := 0, 0
	for ok := true; ok; ok = task.Sleep(ctx, probeInterval) {
		if !s.Up() {
			if err := s.connect(); err != nil {
				s.fail(err)
				continue
			}
			s.outage.Store(nil)
		}
		if s.outages.Worked() {
			s.log.Info("the store is back")
		}
		took, err := s.probe(ctx)
		switch {
		case err != nil:
			s.fail(err)
		case took > slowTime:
			slow, quick = slow+1, 0
			if slow >= slowProbes || took >= stallTime {
				s.markSlow(took)
			}
		default:
			slow, quick = 0, quick+1
			if quick >= quickProbes {
				s.markQuick()
			}
		}
	}
}

// probe times one read. Plain calls stop waiting for the store before a long one has ended.
func (s *Redis) probe(ctx context.Context) (time.Duration, error) {
	defer time.AfterFunc(stallTime, func() { s.slow.Store(true) }).Stop()
	started := time.Now()
	c := s.conn.Load()
	err := c.probe.MGet(ctx, c.key("format")).Err()
	return time.Since(started), err
}

func (s *Redis) markSlow(took time.Duration) {
	s.slow.Store(true)
	if s.slowdowns.Failed("") {
		s.log.Warn("the store is slow; plain calls go on without it, and gated ones wait for it",
			"took", took.Round(time.Millisecond).String())
	}
}

func (s *Redis) markQuick() {
	s.slow.Store(false)
	if s.slowdowns.Worked() {
		s.log.Info("the store is quick again")
	}
}

// noteError decides what an operation's error says about the store.
func (s *Redis) noteError(operation string, err error) {
	switch {
	case err == nil, errors.Is(err, ErrUnreplicated), errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrClosed):
	case isCommandRefused(err):
		s.refusals.Do(func() {
			s.log.Error("the store refuses a command, so what needs it fails; check the store's ACL and store.prefix",
				"operation", operation, "cause", err)
		})
	default:
		s.fail(err)
	}
}

func (s *Redis) fail(err error) {
	if s.tasks.Context().Err() != nil {
		return
	}
	// The cause may change, from a refused connection to a refused password. Ports make network errors all differ.
	kind := fmt.Sprint(errors.AsType[*tls.CertificateVerificationError](err))
	if _, answered := errors.AsType[redis.Error](err); answered || errors.Is(err, errFormat) {
		kind = err.Error()
	}
	err = fmt.Errorf("the store is down: %w", err)
	s.outage.Store(&err)
	if s.outages.Failed(kind) {
		s.log.Error("plain calls go on, and gated ones are refused", "cause", err)
	}
}

// UnlessSlow returns db for a plain call: while db is slow, Get and Swap fail at once with ErrSlow.
func UnlessSlow(db Store) Store { return unlessSlow{db} }

type unlessSlow struct{ Store }

func (s unlessSlow) Get(bucket Bucket, key string) ([]byte, error) {
	if s.Slow() {
		return nil, ErrSlow
	}
	return s.Store.Get(bucket, key)
}

func (s unlessSlow) Swap(bucket Bucket, key string, old, value []byte, expiry time.Time) (bool, error) {
	if s.Slow() {
		return false, ErrSlow
	}
	return s.Store.Swap(bucket, key, old, value, expiry)
}
