// Package replicas is the gateways that share one store: which are alive, which
// of them owns what lives in one process, and the hop from one to another. It
// does not know what is owned, or what a hop carries.
package replicas

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// purpose is the format of a replica's record: sealed JSON, bound to its id.
	purpose      = "replica/1"
	beatInterval = 500 * time.Millisecond
	recordLife   = 5 * time.Second
	// maxMisses is for how many beats a replica outlasts its record, which a store that restarts may have lost.
	maxMisses = 6
	// shunTime is how long a replica that could not be reached is not tried again.
	shunTime = 3 * time.Second
	// Notice is how long the others take to learn that a replica is leaving.
	Notice = 3 * beatInterval
)

// Replica is one gateway process.
type Replica struct {
	ID string `json:"id"`
	// Address is "" until it is known.
	Address string `json:"address"`
	// Certificates are the SHA-256 of the one that it serves and of the one before, if it speaks TLS.
	Certificates [][]byte `json:"certificates,omitempty"`
	// Leaving replicas finish what they hold, and are given nothing new.
	Leaving bool `json:"leaving,omitempty"`
}

type member struct {
	Replica
	misses       int
	shunnedUntil time.Time
}

// Set is the replicas, as one of them sees it.
type Set struct {
	// ID is this one's. It is new at each start.
	ID string

	db        store.Store
	sealer    func() *seal.Sealer
	describe  func() Replica
	log       *slog.Logger
	tasks     *task.Group
	transport *http.Transport

	beating sync.Mutex
	// record is this replica's, as it last stored it.
	record []byte

	mu      sync.Mutex
	members map[string]*member
	leases  map[string]*lease
	// doubtUntil is how long a lease may be missing from the store although it has an owner.
	doubtUntil time.Time
}

// Join announces this replica until Close. describe says how it stands, and sealer returns the present keys.
func Join(db store.Store, sealer func() *seal.Sealer, describe func() Replica, log *slog.Logger) *Set {
	s := &Set{ID: rand.Text()[:12], db: db, sealer: sealer, describe: describe, log: log, tasks: task.NewGroup(), members: map[string]*member{}, leases: map[string]*lease{}}
	s.transport = s.newTransport()
	s.Beat()
	s.tasks.Go(func(ctx context.Context) {
		for task.Sleep(ctx, beatInterval) {
			s.Beat()
		}
	})
	return s
}

// Beat stores this replica's record, and reads the others'. While the store is down, they stay as last seen.
func (s *Set) Beat() {
	s.beating.Lock()
	defer s.beating.Unlock()
	self := s.describe()
	self.ID = s.ID
	// Only the store's clock decides when a record is over.
	record, expiry := []byte(s.sealer().Seal(wire.Encode(self), time.Now().Add(time.Hour), purpose, s.ID)), time.Now().Add(recordLife)
	intact, err := s.db.Swap(store.Replicas, s.ID, s.record, record, expiry)
	if err == nil && !intact {
		// The store has been away for long, or has lost its data.
		err = s.db.Put(store.Replicas, s.ID, record, expiry)
		s.tasks.Go(s.restoreLeases)
	}
	if err == nil {
		s.record = record
	}
	entries, err := s.db.List(store.Replicas, "")

	s.mu.Lock()
	defer s.mu.Unlock()
	if !intact {
		s.doubtUntil = time.Now().Add(recordLife)
	}
	if err == nil {
		maps.DeleteFunc(s.members, func(_ string, m *member) bool { m.misses++; return m.misses > maxMisses })
	}
	for _, e := range entries {
		s.admit(e.Key, e.Value)
	}
	s.members[s.ID] = &member{Replica: self}
}

// admit takes up a record. Call it with mu held.
func (s *Set) admit(id string, record []byte) {
	m := new(member)
	if plain, _, _ := s.sealer().Open(string(record), purpose, id); json.Unmarshal(plain, &m.Replica) != nil || id == s.ID {
		return
	}
	if known := s.members[id]; known != nil {
		m.shunnedUntil = known.shunnedUntil
	}
	s.members[id] = m
}

// Find returns a replica that may still be reached, or nil.
func (s *Set) Find(id string) *Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.members[id]; id != "" && id != s.ID && (m == nil || m.Address == "") {
		s.mu.Unlock()
		record, _ := s.db.Get(store.Replicas, id) // it may have only just started
		s.mu.Lock()
		s.admit(id, record)
	}
	if m := s.members[id]; m != nil && time.Now().After(m.shunnedUntil) {
		return new(m.Replica)
	}
	return nil
}

func (s *Set) shun(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.members[id]; m != nil {
		m.shunnedUntil = time.Now().Add(shunTime)
	}
}

// All returns the replicas that may be reached, this one too.
func (s *Set) All() (all []Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.members)) {
		if m := s.members[id]; time.Now().After(m.shunnedUntil) && (m.Address != "" || id == s.ID) {
			all = append(all, m.Replica)
		}
	}
	return all
}

// Close withdraws this replica.
func (s *Set) Close() {
	s.tasks.Stop(nil)
	_ = s.db.Put(store.Replicas, s.ID, nil, time.Time{}) // it lapses otherwise
	s.transport.CloseIdleConnections()
}
