// Package approvals keeps the requests for approval, and makes sure that each is
// decided once and spent once, however many processes share the store. It does
// not know who may decide, or what a call is.
//
//	pending ──▶ approved ◀──▶ running ──▶ (gone, leaving its Ending)
//	   └───────────┴──▶ denied
package approvals

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/api"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// purpose is the format of what is stored: sealed JSON, bound to its own key.
	purpose = "approval/1"
	// An id is a hash of the caller, a hash of the call, and a random part that tells its requests apart.
	callerSize, callSize, randomSize = 8, 10, 6

	// BeatInterval is how often a running call says that it is alive. One that stops is forgotten after runLease.
	BeatInterval, runLease = 3 * time.Second, 10 * time.Second
	// endingLifetime is how long waiters have to collect an Ending.
	endingLifetime = time.Minute
)

// Why a request cannot be made or changed.
var (
	ErrGone    = errors.New("there is no such request; it may have expired or been used")
	ErrSettled = errors.New("the request is already decided")
	ErrFull    = errors.New("the caller has too many requests")
)

// Request is an approval as it is stored.
type Request struct {
	api.Approval
	Caller string `json:"caller"`
	// Person is nil in a request that the first release wrote.
	Person *identity.Person `json:"person,omitempty"`
	// Binding and Call are the digests of what the approval is tied to. See the type Binding.
	Binding string `json:"binding"`
	Call    string `json:"call,omitempty"`
	// Announced is set once the webhook has been given it.
	Announced bool `json:"announced,omitempty"`
}

// Binding is what an approval is tied to.
type Binding struct {
	// Call is the digest of the caller, the upstream's identity, the target and the arguments.
	Call string
	// Key is the digest that the first release used in its place, which leaves out an upstream's
	// variables and headers. It still names the stored request, so that such a replica finds it.
	Key string
	// Since is when a reload last gave the upstream another identity, if one has.
	Since time.Time
}

// Covers reports whether an approval with these digests, made at that time, is for the bound call.
func (b Binding) Covers(call, key string, made time.Time) bool {
	if call != "" {
		return call == b.Call
	}
	return key == b.Key && !made.Before(b.Since)
}

// IsFor reports whether the request is for the bound call.
func (r *Request) IsFor(b Binding) bool { return b.Covers(r.Call, r.Binding, r.CreatedAt) }

// Ending is how an approved call went, for the other callers who waited on it.
type Ending struct {
	Approver string       `json:"approver,omitempty"`
	Reply    []byte       `json:"reply,omitempty"`
	Modern   bool         `json:"modern,omitempty"`
	Failure  *fault.Error `json:"failure,omitempty"`
}

// Book is the requests in a store.
type Book struct {
	db     store.Store
	sealer func() *seal.Sealer
	// joining makes a caller's count exact within one process.
	joining [32]sync.Mutex

	mu      sync.Mutex
	changed chan struct{}
}

// NewBook returns a Book. sealer returns the present keys.
func NewBook(db store.Store, sealer func() *seal.Sealer) *Book {
	return &Book{db: db, sealer: sealer, changed: make(chan struct{})}
}

// Changed is closed when this process next changes a request.
func (b *Book) Changed() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}

func (b *Book) signal() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.changed = make(chan struct{})
}

func tag(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:size]
}

func keyOf(id string) string { return id[:min(len(id), callerSize+callSize)] }

func (b *Book) seal(key string, plain []byte, expiry time.Time) []byte {
	return []byte(b.sealer().Seal(plain, expiry, purpose, key))
}

// open returns nil for what has expired, or what the keys no longer open.
func (b *Book) open(key string, stored []byte) []byte {
	plain, _, _ := b.sealer().Open(string(stored), purpose, key)
	return plain
}

func (b *Book) decode(key string, stored []byte) *Request {
	r := new(Request)
	if json.Unmarshal(b.open(key, stored), r) != nil {
		return nil
	}
	return r
}

func (b *Book) swap(old []byte, r *Request) (bool, error) {
	key, expiry := keyOf(r.ID), r.ExpiresAt
	if r.State == api.Running {
		expiry = time.Now().Add(runLease)
	}
	return b.db.Swap(store.Approvals, key, old, b.seal(key, wire.Encode(r), expiry), expiry)
}

// Join returns the request for the same call, and first makes it from r if there is none
// and admit agrees. link gives an id's URL.
func (b *Book) Join(r Request, binding Binding, limit int, admit func() error, link func(id string) string) (_ *Request, made bool, _ error) {
	r.Binding, r.Call = binding.Key, binding.Call
	key, arguments := tag(r.Caller, callerSize)+tag(r.Binding, callSize), r.Arguments
	lock := &b.joining[int(key[0])%len(b.joining)]
	lock.Lock()
	defer lock.Unlock()
	for {
		stored, err := b.db.Get(store.Approvals, key)
		if existing := b.decode(key, stored); err != nil || (existing != nil && existing.IsFor(binding)) {
			return b.complete(existing, &r), false, err
		}
		others, err := b.List(r.Caller)
		if err != nil {
			return nil, false, err
		}
		// A secret in the upstream's URL or arguments is part of the key, and may have been rotated.
		if at := slices.IndexFunc(others, func(other *Request) bool { return other.IsFor(binding) }); at >= 0 {
			return others[at], false, nil
		}
		// A denied request is kept too, with its arguments.
		all := len(others)
		if open := len(slices.DeleteFunc(others, func(other *Request) bool { return other.State == api.Denied })); open >= limit || all >= 2*limit {
			return nil, false, ErrFull
		}
		if err := admit(); err != nil {
			return nil, false, err
		}
		r.ID, r.State, r.Arguments = key+strings.ToLower(rand.Text()[:randomSize]), api.Pending, nil
		r.URL = link(r.ID)
		// They outlast the request by as much as an approval can add.
		if err := b.putDetail(r.ID+"/arguments", arguments, r.ExpiresAt.Add(r.ExpiresAt.Sub(r.CreatedAt))); err != nil {
			return nil, false, err
		}
		if made, err = b.swap(stored, &r); made || err != nil {
			return &r, made, err
		}
	}
}

// complete adds what the first release did not store to a pending request that it wrote.
func (b *Book) complete(stored, repeat *Request) *Request {
	if stored != nil && stored.Person == nil {
		_, _ = b.change(stored.ID, func(r *Request) bool { // the next repeat tries again
			r.Person, r.Call = repeat.Person, repeat.Call
			return true
		}, api.Pending)
	}
	return stored
}

func (b *Book) putDetail(key string, plain []byte, expiry time.Time) error {
	return b.db.Put(store.ApprovalDetails, key, b.seal(key, plain, expiry), expiry)
}

func (b *Book) detail(key string) ([]byte, error) {
	stored, err := b.db.Get(store.ApprovalDetails, key)
	if plain := b.open(key, stored); err != nil || plain != nil {
		return plain, err
	}
	return nil, ErrGone
}

// Arguments returns those of a request's call.
func (b *Book) Arguments(id string) ([]byte, error) { return b.detail(id + "/arguments") }

func (b *Book) read(id string) (*Request, []byte, error) {
	stored, err := b.db.Get(store.Approvals, keyOf(id))
	if r := b.decode(keyOf(id), stored); err != nil || (r != nil && r.ID == id) {
		return r, stored, err
	}
	return nil, nil, ErrGone
}

// Get returns a request, without its arguments.
func (b *Book) Get(id string) (*Request, error) {
	r, _, err := b.read(id)
	return r, err
}

// List returns a caller's requests, or with "" everyone's, the oldest first.
func (b *Book) List(caller string) (requests []*Request, _ error) {
	prefix := ""
	if caller != "" {
		prefix = tag(caller, callerSize)
	}
	entries, err := b.db.List(store.Approvals, prefix)
	for _, e := range entries {
		if r := b.decode(e.Key, e.Value); r != nil && (caller == "" || r.Caller == caller) {
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(x, y *Request) int { return x.CreatedAt.Compare(y.CreatedAt) })
	return requests, err
}

// change edits a request that is in one of the states, in one step. edit may refuse by returning false.
func (b *Book) change(id string, edit func(*Request) bool, from ...string) (*Request, error) {
	for {
		r, stored, err := b.read(id)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(from, r.State) || !edit(r) {
			return r, ErrSettled
		}
		if swapped, err := b.swap(stored, r); swapped || err != nil {
			b.signal()
			return r, err
		}
	}
}

// Approve grants a pending request, for as long again as it was made to last.
func (b *Book) Approve(id, approver string) (*Request, error) {
	return b.change(id, func(r *Request) bool {
		r.State, r.Approver, r.ExpiresAt = api.Approved, approver, time.Now().Add(r.ExpiresAt.Sub(r.CreatedAt))
		return true
	}, api.Pending)
}

// Deny refuses a request, even one that is approved, until it expires.
func (b *Book) Deny(id, approver string) (*Request, error) {
	return b.change(id, func(r *Request) bool { r.State, r.Approver = api.Denied, approver; return true }, api.Pending, api.Approved)
}

// Announce succeeds once for each request.
func (b *Book) Announce(id string) error {
	_, err := b.change(id, func(r *Request) (first bool) { first, r.Announced = !r.Announced, true; return first }, api.Pending)
	return err
}

func (b *Book) move(id, from, to string) error {
	_, err := b.change(id, func(r *Request) bool { r.State = to; return true }, from)
	return err
}

// Spend succeeds for one of those who try. That one calls Beat while the call runs, and then Finish or Refund.
func (b *Book) Spend(id string) error { return b.move(id, api.Approved, api.Running) }

// Beat keeps a running request from being forgotten.
func (b *Book) Beat(id string) error { return b.move(id, api.Running, api.Running) }

// Refund gives back the approval of a call that was never sent.
func (b *Book) Refund(id string) error { return b.move(id, api.Running, api.Approved) }

// Finish removes a request, so that the same call makes a new one.
func (b *Book) Finish(id string, ending Ending) error {
	defer b.signal()
	err := b.putDetail(id+"/ending", wire.Encode(ending), time.Now().Add(endingLifetime))
	for {
		_, stored, unread := b.read(id)
		if unread != nil {
			return errors.Join(err, unread)
		}
		if swapped, unswapped := b.db.Swap(store.Approvals, keyOf(id), stored, nil, time.Time{}); swapped || unswapped != nil {
			return errors.Join(err, unswapped, b.db.Put(store.ApprovalDetails, id+"/arguments", nil, time.Time{}))
		}
	}
}

// Ending returns how a request that is gone has ended.
func (b *Book) Ending(id string) (ending Ending, _ error) {
	plain, err := b.detail(id + "/ending")
	if err == nil {
		err = json.Unmarshal(plain, &ending)
	}
	return ending, err
}
