package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	fileName   = "state.db"
	metaBucket = "meta"
	expirySize = 8
	lockWait   = 300 * time.Millisecond
)

// Bolt is the Store in a file, which one process holds at a time. A write is on disk when it returns.
//
// Format 1: the bucket "meta" holds "format". In every other bucket a value is
// its expiry (8 bytes, big-endian Unix milliseconds) followed by the caller's bytes.
type Bolt struct {
	db      *bolt.DB
	observe Observer
}

// OpenBolt opens or creates the store in dir.
func OpenBolt(dir string, observe Observer) (*Bolt, error) {
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another gateway is already running on the data_dir %s; stop it, "+
			"or give this one its own data_dir", dir)
	}
	if err == nil {
		err = db.Update(checkFormat)
		if err != nil {
			_ = db.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return &Bolt{db, observe}, nil
}

func checkFormat(tx *bolt.Tx) error {
	meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	if found := meta.Get([]byte("format")); found != nil && string(found) != format {
		return laterFormat(string(found))
	}
	return meta.Put([]byte("format"), []byte(format))
}

// Close releases the file.
func (s *Bolt) Close() error { return s.db.Close() }

func (s *Bolt) do(operation string, in func(func(*bolt.Tx) error) error, work func(*bolt.Tx) error) error {
	started := time.Now()
	err := in(work)
	if errors.Is(err, errChanged) {
		s.observe(operation, time.Since(started), nil)
	} else {
		s.observe(operation, time.Since(started), err)
	}
	return err
}

func get(tx *bolt.Tx, bucket Bucket, key string) []byte {
	if b := tx.Bucket([]byte(bucket)); b != nil {
		if stored := b.Get([]byte(key)); live(stored) {
			return stored[expirySize:]
		}
	}
	return nil
}

func put(tx *bolt.Tx, bucket Bucket, key string, value []byte, expiry time.Time) error {
	b, err := tx.CreateBucketIfNotExists([]byte(bucket))
	switch {
	case err != nil:
		return err
	case value == nil:
		return b.Delete([]byte(key))
	}
	return b.Put([]byte(key), append(binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli())), value...))
}

// Get implements Store.
func (s *Bolt) Get(bucket Bucket, key string) (value []byte, err error) {
	err = s.do("get", s.db.View, func(tx *bolt.Tx) error {
		value = bytes.Clone(get(tx, bucket, key))
		return nil
	})
	return value, err
}

// Put implements Store.
func (s *Bolt) Put(bucket Bucket, key string, value []byte, expiry time.Time) error {
	return s.do("put", s.db.Batch, func(tx *bolt.Tx) error { return put(tx, bucket, key, value, expiry) })
}

var errChanged = errors.New("the value has changed")

// Swap implements Store.
func (s *Bolt) Swap(bucket Bucket, key string, old, value []byte, expiry time.Time) (bool, error) {
	err := s.do("swap", s.db.Update, func(tx *bolt.Tx) error {
		if !bytes.Equal(get(tx, bucket, key), old) {
			return errChanged // which spares the disk a commit
		}
		return put(tx, bucket, key, value, expiry)
	})
	if errors.Is(err, errChanged) {
		return false, nil
	}
	return err == nil, err
}

// List implements Store.
func (s *Bolt) List(bucket Bucket, prefix string) (entries []Entry, err error) {
	err = s.do("list", s.db.View, func(tx *bolt.Tx) error {
		b := tx.Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		cursor := b.Cursor()
		for key, stored := cursor.Seek([]byte(prefix)); key != nil &&
			bytes.HasPrefix(key, []byte(prefix)); key, stored = cursor.Next() {
			if live(stored) {
				entries = append(entries, Entry{string(key), bytes.Clone(stored[expirySize:])})
			}
		}
		return nil
	})
	return entries, err
}

// Sweep implements Store.
func (s *Bolt) Sweep() error {
	return s.do("sweep", s.db.Update, func(tx *bolt.Tx) error {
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
	return len(stored) > expirySize && int64(binary.BigEndian.Uint64(stored)) > time.Now().UnixMilli()
}
