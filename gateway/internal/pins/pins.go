// Package pins remembers the definitions of an upstream's tools, so that a
// change to one is noticed. It does not know what becomes of a changed tool.
package pins

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	format = 1
	// maxVariants bounds the definitions of one tool, where users are shown different ones.
	maxVariants = 1000
)

// Pin is one definition of a tool.
type Pin struct {
	Definition json.RawMessage `json:"definition"`
	Digest     string          `json:"digest"`
	// Reviewed is set if a person accepted it, and it was not merely there at first sight.
	Reviewed bool `json:"reviewed,omitempty"`
}

// Of returns the part of a tool that a model reads and that the gate trusts.
func Of(tool wire.Value) Pin {
	definition := wire.Trusted([]byte("{}"))
	for _, name := range []string{"title", "description", "inputSchema", "outputSchema", "annotations"} {
		if member := tool.Get(name); member.Exists() {
			definition.Set(name, member.Raw())
		}
	}
	digest := definition.Digest()
	return Pin{Definition: definition.Copy(), Digest: hex.EncodeToString(digest[:])}
}

// Set is one upstream's pins, by the tools' own names. It never changes. A nil Set has none.
type Set struct {
	Format int `json:"format"`
	// Seen is set once the upstream's whole list has been pinned.
	Seen  bool             `json:"seen"`
	Tools map[string][]Pin `json:"tools"`

	stored []byte
}

// Variants returns a tool's pinned definitions, the newest last.
func (s *Set) Variants(tool string) []Pin {
	if s == nil {
		return nil
	}
	return s.Tools[tool]
}

// Keeper holds every upstream's pins, in the store and in memory.
type Keeper struct {
	db       store.Store
	onChange func()
	// servers holds a *serverPins by name. No lock is common to two upstreams.
	servers sync.Map
}

type serverPins struct {
	known atomic.Pointer[Set]
	// readMu keeps an earlier read from replacing a later one.
	readMu sync.Mutex
}

// NewKeeper reads nothing yet. onChange must not block, and is called whenever a read finds other pins than were known.
func NewKeeper(db store.Store, onChange func()) *Keeper { return &Keeper{db: db, onChange: onChange} }

// Known returns an upstream's pins as they were last read, or nil. It never waits.
func (k *Keeper) Known(server string) *Set {
	if held, ok := k.servers.Load(server); ok {
		return held.(*serverPins).known.Load()
	}
	return nil
}

// Read returns an upstream's pins from the store: the same Set as before, if they have not changed.
func (k *Keeper) Read(server string) (*Set, error) {
	value, _ := k.servers.LoadOrStore(server, new(serverPins))
	held := value.(*serverPins)
	held.readMu.Lock()
	defer held.readMu.Unlock()
	known := held.known.Load()
	stored, err := k.db.Get(store.Pins, server)
	if err != nil || (known != nil && bytes.Equal(stored, known.stored)) {
		return known, err
	}
	// A store that has lost its data must not make whatever is listed now the first sight.
	if stored == nil && known != nil {
		_, err := k.db.Swap(store.Pins, server, nil, known.stored, time.Now().Add(store.Forever))
		return known, err
	}
	set := &Set{Format: format, stored: stored}
	if stored != nil && (json.Unmarshal(stored, set) != nil || set.Format != format) {
		return known, fmt.Errorf("the pins of %s are not in format %d; run the release that wrote them", server, format)
	}
	held.known.Store(set)
	k.onChange()
	return set, nil
}

// update stores what change makes of a copy of the pins, unless it returns false.
func (k *Keeper) update(server string, change func(*Set) bool) (changed bool, _ error) {
	for {
		old, err := k.Read(server)
		if err != nil {
			return false, err
		}
		next := &Set{Format: format, Seen: old.Seen, Tools: map[string][]Pin{}}
		maps.Copy(next.Tools, old.Tools)
		if !change(next) {
			return false, nil
		}
		changed, err = k.db.Swap(store.Pins, server, old.stored, wire.Encode(next), time.Now().Add(store.Forever))
		if changed {
			_, err = k.Read(server)
		}
		if changed || err != nil {
			return changed, err
		}
	}
}

// FirstSight pins an upstream's tools if it has never been seen, and reports whether it did.
func (k *Keeper) FirstSight(server string, tools [][]byte) (bool, error) {
	return k.update(server, func(s *Set) bool {
		if s.Seen {
			return false
		}
		for _, raw := range tools {
			tool, _ := wire.Parse(raw, wire.Strict, wire.MaxDepth)
			if name := tool.Get("name").Text(); name != "" && s.Tools[name] == nil {
				s.Tools[name] = []Pin{Of(tool)}
			}
		}
		s.Seen = true
		return true
	})
}

// Accept pins definitions that a person has seen. They replace the earlier ones, unless beside is set.
func (k *Keeper) Accept(server string, tools map[string][]Pin, beside bool) error {
	_, err := k.update(server, func(s *Set) bool {
		for name, accepted := range tools {
			var variants []Pin
			if beside {
				variants = slices.Clone(s.Tools[name])
			}
			for _, pin := range accepted {
				pin.Reviewed = true
				variants = append(slices.DeleteFunc(variants, func(p Pin) bool { return p.Digest == pin.Digest }), pin)
			}
			s.Tools[name] = variants[max(0, len(variants)-maxVariants):]
		}
		return true
	})
	return err
}
