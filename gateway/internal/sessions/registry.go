package sessions

import (
	"encoding/json"
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Registry opens and ends sessions. It caches a few thousand that are in use, so that most requests unseal nothing.
type Registry struct {
	db, unlessSlow store.Store
	// shared is set if other processes end sessions too, and so the store is read each time.
	shared bool
	seed   maphash.Seed
	// ends counts the sessions that were ended. What was cached before an end is read again.
	ends  atomic.Uint64
	ended endedSet
	cache [4096]atomic.Pointer[cachedSession]
}

type cachedSession struct {
	token, caller string
	sealer        *seal.Sealer
	ends          uint64
	session       *Session
}

// NewRegistry returns an empty Registry.
func NewRegistry(db store.Store, shared bool) *Registry {
	return &Registry{db: db, unlessSlow: store.UnlessSlow(db), shared: shared, seed: maphash.MakeSeed()}
}

// Open returns the caller's session, which must not be changed. While the store is down
// or slow, one that was ended opens again, for its own caller, unless this process remembers its end.
func (r *Registry) Open(sealer *seal.Sealer, caller, token string) (_ *Session, err error) {
	slot := &r.cache[maphash.String(r.seed, token)%uint64(len(r.cache))]
	ends := r.ends.Load()
	k := slot.Load()
	known := k != nil && k.token == token && k.caller == caller && k.sealer == sealer && time.Now().Before(k.session.expiry)
	if known && k.ends == ends && !r.shared {
		return k.session, nil
	}
	var s *Session
	if known {
		s = new(*k.session)
	} else {
		s, err = unseal(sealer, caller, token)
		if err != nil {
			return nil, err
		}
	}
	s.Settings = Settings{}
	if r.ended.has(s.ID) {
		return nil, ErrUnknown
	}
	stored, err := r.unlessSlow.Get(store.Sessions, s.ID)
	if stored != nil && (json.Unmarshal(stored, &s.Settings) != nil || s.Ended) {
		r.ended.add(s.ID)
		return nil, ErrUnknown
	}
	s.unread = err != nil
	// Where the store is read each time, the cache only spares the unsealing.
	if (r.shared && !known) || (!r.shared && err == nil) {
		slot.Store(&cachedSession{strings.Clone(token), caller, sealer, ends, s})
	}
	return s, nil
}

// End makes a session unknown for as long as its token would have opened.
func (r *Registry) End(s *Session) error {
	defer r.ends.Add(1)
	err := r.db.Put(store.Sessions, s.ID, wire.Encode(Settings{Ended: true}), s.expiry.Add(time.Second))
	if err == nil {
		r.ended.add(s.ID)
	}
	return err
}

// NoteEnded remembers that a replica has ended a session.
func (r *Registry) NoteEnded(id string) { r.ended.add(id) }

// Subscriptions returns a session's stored subscriptions. Unlike Open, it waits for a store that is slow.
func (r *Registry) Subscriptions(s *Session) []string {
	if !s.unread {
		return s.Subscriptions
	}
	var settings Settings
	stored, _ := r.db.Get(store.Sessions, s.ID)
	_ = json.Unmarshal(stored, &settings) // there are none to take up while the store is down
	return settings.Subscriptions
}

// Share stores a change to a session's settings for the other replicas, if there are any.
func (r *Registry) Share(s *Session, edit func(*Settings)) error {
	if !r.shared {
		return nil
	}
	for {
		stored, err := r.db.Get(store.Sessions, s.ID)
		var settings Settings
		_ = json.Unmarshal(stored, &settings) // a session starts with none stored
		if err != nil || settings.Ended {
			return err
		}
		edit(&settings)
		swapped, err := r.db.Swap(store.Sessions, s.ID, stored, wire.Encode(settings), s.expiry)
		if swapped || err != nil {
			return err
		}
	}
}
