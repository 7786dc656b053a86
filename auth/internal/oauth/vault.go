// Package oauth is the gateway as an OAuth client of its upstreams: discovery,
// registration, logins, and the tokens that come of them.
package oauth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/guarded"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// purpose is the format of what is stored: sealed JSON, bound to its own key.
	purpose = "oauth/1"
	forever = store.Forever
)

// Vault keeps tokens, registrations and pending logins, encrypted in the store.
type Vault struct {
	db store.Store
	// shared is set if other processes change the store too.
	shared bool
	// rekeyMu keeps a write from using a key that is being replaced.
	rekeyMu sync.RWMutex
	sealer  *seal.Sealer
	// accounts outlive the Clients that a reload replaces, so that a refresh is still one at a time.
	accounts sync.Map
}

// account is one login to one upstream.
type account struct {
	key string
	// busy is held to change the grant.
	busy sync.Mutex
	// grant is nil until it has been read; previous is the access token before this one.
	grant    atomic.Pointer[grant]
	previous atomic.Pointer[string]
	// refused is set while the provider refuses a refresh token that is being kept all the same.
	refused atomic.Bool

	// Guarded by busy.
	unsaved  *grant // was issued, and must be stored before it is used
	failure  error
	failedAt time.Time
}

// NewVault returns a Vault that cannot be used until Use.
func NewVault(db store.Store, shared bool) *Vault { return &Vault{db: db, shared: shared} }

// Use sets the keys.
func (v *Vault) Use(sealer *seal.Sealer) {
	v.rekeyMu.Lock()
	defer v.rekeyMu.Unlock()
	v.sealer = sealer
}

// Reseal seals all that is stored with the first key, so that the others can be dropped later.
func (v *Vault) Reseal() error {
	v.rekeyMu.RLock()
	defer v.rekeyMu.RUnlock()
	entries, err := v.db.List(store.OAuth, "")
	for _, e := range entries {
		if token, expiry, changed := v.sealer.Reseal(string(e.Value), purpose, e.Key); changed && err == nil {
			_, err = v.db.Swap(store.OAuth, e.Key, e.Value, []byte(token), expiry)
		}
	}
	return err
}

// Flush stores the tokens that were issued while the store was down, before another replica uses those that they replace.
func (v *Vault) Flush() {
	for _, value := range v.accounts.Range {
		if a := value.(*account); a.busy.TryLock() {
			if a.unsaved != nil && v.put(a.key, a.unsaved, forever) == nil {
				a.grant.Store(a.unsaved)
				a.unsaved = nil
				a.failure = nil
			}
			a.busy.Unlock()
		}
	}
}

// lock keeps other replicas from changing an account. The lock expires if this replica dies.
func (v *Vault) lock(ctx context.Context, a *account) (unlock func(), _ error) {
	const lease, pause = guarded.RequestTimeout + 10*time.Second, 25 * time.Millisecond
	if !v.shared {
		return func() {}, nil
	}
	mine := []byte(rand.Text())
	for deadline := time.Now().Add(lease + time.Second); time.Now().Before(deadline); {
		if taken, err := v.db.Swap(store.Locks, a.key, nil, mine, time.Now().Add(lease)); taken || err != nil {
			return func() { _, _ = v.db.Swap(store.Locks, a.key, mine, nil, time.Time{}) }, err
		}
		if !task.Sleep(ctx, pause) {
			break
		}
	}
	return nil, errors.New("another replica is renewing the login")
}

func keyOf(parts ...string) string {
	sum := sha256.Sum256(wire.Encode(parts))
	return hex.EncodeToString(sum[:])
}

func (v *Vault) account(key string) *account {
	a, ok := v.accounts.Load(key)
	if !ok {
		a, _ = v.accounts.LoadOrStore(key, &account{key: key})
	}
	return a.(*account)
}

// get leaves into as it is if there is nothing, or nothing that the keys open.
func (v *Vault) get(key string, into any) error {
	v.rekeyMu.RLock()
	defer v.rekeyMu.RUnlock()
	sealed, err := v.db.Get(store.OAuth, key)
	if text, _, unopened := v.sealer.Open(string(sealed), purpose, key); err == nil && unopened == nil {
		return json.Unmarshal(text, into)
	}
	return err
}

func (v *Vault) put(key string, value any, lifetime time.Duration) error {
	v.rekeyMu.RLock()
	defer v.rekeyMu.RUnlock()
	expiry := time.Now().Add(lifetime)
	return v.db.Put(store.OAuth, key, []byte(v.sealer.Seal(wire.Encode(value), expiry, purpose, key)), expiry)
}

func (v *Vault) delete(key string) error { return v.db.Put(store.OAuth, key, nil, time.Time{}) }
