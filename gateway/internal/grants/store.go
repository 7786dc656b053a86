package grants

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// purpose is the format of what is stored: sealed JSON, bound to its id.
	purpose = "grant/1"
	// An id is a hash of the caller, and a random part.
	callerSize, randomSize = 8, 12
	// maxPerCaller bounds the grants that a gated call is compared with.
	maxPerCaller = 100
)

// ErrGone is for a grant that does not exist.
var ErrGone = api.NewError(api.ErrNotFound, "there is no such standing approval; it may have expired or been revoked")

// Store keeps the grants. It caches nothing, so a revocation holds at once on every replica.
type Store struct {
	db     store.Store
	sealer func() *seal.Sealer
}

// NewStore returns a Store. sealer returns the present keys.
func NewStore(db store.Store, sealer func() *seal.Sealer) *Store {
	return &Store{db: db, sealer: sealer}
}

func prefixOf(caller string) string {
	sum := sha256.Sum256([]byte(caller))
	return hex.EncodeToString(sum[:])[:callerSize]
}

// CheckRoom returns an error if a caller cannot have another grant.
func (s *Store) CheckRoom(caller string) error {
	held, err := s.List(caller)
	if len(held) >= maxPerCaller {
		return invalid("the caller already has %d standing approvals; revoke some first", maxPerCaller)
	}
	return err
}

// Add gives a grant its id, and stores it.
func (s *Store) Add(g *Grant) error {
	g.ID = prefixOf(g.Caller) + strings.ToLower(rand.Text()[:randomSize])
	sealed := s.sealer().Seal(wire.Encode(g), g.ExpiresAt, purpose, g.ID)
	return s.db.Put(store.Grants, g.ID, []byte(sealed), g.ExpiresAt)
}

// decode returns nil for what has expired, or what the keys no longer open.
func (s *Store) decode(id string, stored []byte) *Grant {
	plain, _, _ := s.sealer().Open(string(stored), purpose, id)
	g := new(Grant)
	if json.Unmarshal(plain, g) != nil || !time.Now().Before(g.ExpiresAt) {
		return nil
	}
	return g
}

// Get returns a grant, or ErrGone.
func (s *Store) Get(id string) (*Grant, error) {
	stored, err := s.db.Get(store.Grants, id)
	if err != nil {
		return nil, err
	}
	if g := s.decode(id, stored); g != nil {
		return g, nil
	}
	return nil, ErrGone
}

// List returns a caller's grants, or with "" everyone's, the oldest first.
func (s *Store) List(caller string) ([]*Grant, error) {
	prefix := ""
	if caller != "" {
		prefix = prefixOf(caller)
	}
	entries, err := s.db.List(store.Grants, prefix)
	var list []*Grant
	for _, e := range entries {
		if g := s.decode(e.Key, e.Value); g != nil && (caller == "" || g.Caller == caller) {
			list = append(list, g)
		}
	}
	slices.SortFunc(list, func(x, y *Grant) int { return x.CreatedAt.Compare(y.CreatedAt) })
	return list, err
}

// Delete revokes a grant.
func (s *Store) Delete(id string) error { return s.db.Put(store.Grants, id, nil, time.Time{}) }
