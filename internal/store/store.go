// Package store keeps the gateway's state across restarts, as values with
// expiry times in one bbolt file. It does not know what the values mean.
//
// Format 1: the bucket "meta" holds "format". In every other bucket a value is
// its expiry (8 bytes, big-endian Unix seconds) followed by the caller's bytes.
package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Bucket is a kind of value.
type Bucket string

// The buckets.
const (
	Catalogs      Bucket = "catalogs"
	EndedSessions Bucket = "ended_sessions"
	OAuth         Bucket = "oauth"
)

const (
	fileName   = "state.db"
	format     = "1"
	metaBucket = "meta"
	expirySize = 8
	lockWait   = 300 * time.Millisecond
)

// Store is an open state file. One process holds it at a time.
type Store struct{ db *bolt.DB }

// Open opens or creates the store in dir.
func Open(dir string) (*Store, error) {
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another gateway is already running on the data_dir %s; stop it, or give this one its own data_dir", dir)
	}
	if err == nil {
		if err = db.Update(checkFormat); err != nil {
			_ = db.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return &Store{db}, nil
}

func checkFormat(tx *bolt.Tx) error {
	meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	if found := meta.Get([]byte("format")); found != nil && string(found) != format {
		return fmt.Errorf("it has format %s and this gateway reads format %s; run the release that wrote it, or a later one", found, format)
	}
	return meta.Put([]byte("format"), []byte(format))
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }

// Get returns a value, and whether one is there that has not expired.
func (s *Store) Get(bucket Bucket, key string) (value []byte, found bool, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		if b := tx.Bucket([]byte(bucket)); b != nil {
			if stored := b.Get([]byte(key)); live(stored) {
				value, found = bytes.Clone(stored[expirySize:]), true
			}
		}
		return nil
	})
	return value, found, err
}

// Put stores a value until expiry. It is on disk when Put returns.
func (s *Store) Put(bucket Bucket, key string, value []byte, expiry time.Time) error {
	stored := append(binary.BigEndian.AppendUint64(nil, uint64(expiry.Unix())), value...)
	return s.db.Batch(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists([]byte(bucket))
		if err != nil {
			return err
		}
		return b.Put([]byte(key), stored)
	})
}

// Delete removes a value, if there is one.
func (s *Store) Delete(bucket Bucket, key string) error {
	return s.Put(bucket, key, nil, time.Unix(0, 0))
}

// Rewrite replaces each live value in a bucket with what change returns for it, unless that is nil. It is one transaction.
func (s *Store) Rewrite(bucket Bucket, change func(key string, value []byte) []byte) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists([]byte(bucket))
		if err != nil {
			return err
		}
		changed := map[string][]byte{}
		err = b.ForEach(func(key, stored []byte) error {
			if !live(stored) {
				return nil
			}
			if value := change(string(key), stored[expirySize:]); value != nil {
				changed[string(key)] = slices.Concat(stored[:expirySize], value)
			}
			return nil
		})
		for key, stored := range changed {
			err = errors.Join(err, b.Put([]byte(key), stored))
		}
		return err
	})
}

// Sweep deletes the values that have expired.
func (s *Store) Sweep() error {
	return s.db.Update(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
			if string(name) == metaBucket {
				return nil
			}
			var expired [][]byte
			err := b.ForEach(func(key, stored []byte) error {
				if !live(stored) {
					expired = append(expired, bytes.Clone(key))
				}
				return nil
			})
			for _, key := range expired {
				err = errors.Join(err, b.Delete(key))
			}
			return err
		})
	})
}

func live(stored []byte) bool {
	return len(stored) >= expirySize && int64(binary.BigEndian.Uint64(stored)) >= time.Now().Unix()
}
