package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/mcpgateway/mcp-gateway/internal/datadir"
	"github.com/mcpgateway/mcp-gateway/internal/outage"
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
//
// While the file is damaged every operation fails, and while the disk is full writes do.
type Bolt struct {
	path    string
	observe Observer
	log     *slog.Logger
	// db is nil while the file is damaged, or there has been no room to make it.
	db atomic.Pointer[boltFile]
	// damage stays set once it is. unwritable is set until Recover finds room.
	damage, unwritable atomic.Pointer[error]
	outages            outage.Tracker

	// writeMu is held for each write, so that none waits for a lock that a panic has left held in bbolt.
	writeMu sync.Mutex
	putsMu  sync.Mutex
	puts    []*queuedPut
}

// OpenBolt opens or creates the store in dir. A damaged file or a full disk is logged, and is no error.
func OpenBolt(dir string, observe Observer, log *slog.Logger) (*Bolt, error) {
	s := &Bolt{path: filepath.Join(dir, fileName), observe: observe, log: log}
	switch err := s.open(); {
	case err == nil:
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("another gateway is already running on the data_dir %s; stop it, "+
			"or give this one its own data_dir", dir)
	case isDamage(err), errors.Is(err, errCommit), datadir.IsFull(err):
		_ = s.noteError(err)
	default:
		return nil, fmt.Errorf("opening %s: %w", s.path, err)
	}
	return s, nil
}

// open opens the file unless it is open, and checks that the disk has room.
func (s *Bolt) open() error {
	dir := filepath.Dir(s.path)
	if s.db.Load() == nil {
		if err := datadir.Create(dir); err != nil {
			return err
		}
		db, err := openBoltFile(s.path)
		if err != nil {
			return err
		}
		s.db.Store(db)
	}
	if err := datadir.CheckRoom(dir); datadir.IsFull(err) {
		return err
	}
	return nil
}

// Recover looks for room on a disk that was full, and makes the file if there was none for it. Call it every so often.
func (s *Bolt) Recover() {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.damage.Load() != nil {
		return
	}
	if s.unwritable.Load() != nil {
		if err := s.open(); err != nil {
			_ = s.noteError(err)
			return
		}
		s.unwritable.Store(nil)
	}
	if s.outages.Worked() {
		s.log.Info("the state file can be written again", "file", s.path)
	}
}

// noteError logs an error that is the file's or the disk's, and returns any error as callers should see it.
func (s *Bolt) noteError(err error) error {
	switch {
	case isDamage(err):
		failure := fmt.Errorf("%s is damaged: %w", s.path, err)
		if s.damage.CompareAndSwap(nil, &failure) {
			s.log.Error("the state file is damaged, and is left as it is; gated calls are refused, "+
				"and tools whose pins were not read are quarantined. "+
				"Stop the gateway and restore the file from a backup, or move it away to start with no pins and no logins",
				"file", s.path, "cause", err)
		}
		return failure
	case errors.Is(err, errCommit), datadir.IsFull(err):
		failure := fmt.Errorf("%s cannot be written: %w", s.path, err)
		s.unwritable.Store(&failure)
		if s.outages.Failed("") {
			s.log.Error("the state file cannot be written; plain calls go on, and gated ones may be refused. "+
				"Make room on its disk, which needs no restart", "file", s.path, "cause", err)
		}
		return failure
	}
	return err
}

// Up implements Store.
func (s *Bolt) Up() bool { return s.damage.Load() == nil && s.unwritable.Load() == nil }

// Slow implements Store. No read waits for the disk's writes.
func (*Bolt) Slow() bool { return false }

// Close releases the file.
func (s *Bolt) Close() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	db := s.db.Load()
	if db == nil {
		return nil
	}
	return db.close(*cmp.Or(s.damage.Load(), new(error)))
}

// transact runs a transaction, unless the file is damaged or not there.
func (s *Bolt) transact(run func(*boltFile) error) error {
	unwritable := s.unwritable.Load() // before db, which Recover sets first
	db := s.db.Load()
	if damage := s.damage.Load(); damage != nil {
		return *damage
	}
	if db == nil {
		return *unwritable
	}
	_, err := readHeader(db.file)
	if err == nil {
		err = guard(func() error { return run(db) })
	}
	return s.noteError(err)
}

func (s *Bolt) view(operation string, work func(*bolt.Tx) error) error {
	started := time.Now()
	err := s.transact(func(db *boltFile) error { return db.View(work) })
	s.observe(operation, time.Since(started), err)
	return err
}

func (s *Bolt) update(operation string, work func(*bolt.Tx) error) error {
	started := time.Now()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	err := s.transact(func(db *boltFile) error { return db.update(work) })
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
	err = s.view("get", func(tx *bolt.Tx) error {
		value = bytes.Clone(get(tx, bucket, key))
		return nil
	})
	return value, err
}

// GetMany implements Store.
func (s *Bolt) GetMany(bucket Bucket, keys []string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := s.view("get_many", func(tx *bolt.Tx) error {
		for i, key := range keys {
			values[i] = bytes.Clone(get(tx, bucket, key))
		}
		return nil
	})
	return values, err
}

// queuedPut waits for the next commit. Its err is guarded by writeMu.
type queuedPut struct {
	work func(*bolt.Tx) error
	err  error
}

// Put implements Store. Those that wait together share one commit. bbolt's Batch
// would commit on a goroutine of its own, where a damaged page ends the process.
func (s *Bolt) Put(bucket Bucket, key string, value []byte, expiry time.Time) error {
	started := time.Now()
	mine := &queuedPut{work: func(tx *bolt.Tx) error { return put(tx, bucket, key, value, expiry) }}
	s.putsMu.Lock()
	s.puts = append(s.puts, mine)
	s.putsMu.Unlock()

	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.commitPuts()
	s.observe("put", time.Since(started), mine.err)
	return mine.err
}

// commitPuts is called with writeMu held.
func (s *Bolt) commitPuts() {
	s.putsMu.Lock()
	puts := s.puts
	s.puts = nil
	s.putsMu.Unlock()
	if len(puts) == 0 {
		return
	}
	err := s.transact(func(db *boltFile) error {
		return db.update(func(tx *bolt.Tx) error {
			for _, p := range puts {
				p.err = p.work(tx)
			}
			return nil
		})
	})
	for _, p := range puts {
		p.err = cmp.Or(p.err, err)
	}
}

var errChanged = errors.New("the value has changed")

// Swap implements Store.
func (s *Bolt) Swap(bucket Bucket, key string, old, value []byte, expiry time.Time) (bool, error) {
	err := s.update("swap", func(tx *bolt.Tx) error {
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
	err = s.view("list", func(tx *bolt.Tx) error {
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
	return s.update("sweep", func(tx *bolt.Tx) error {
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
