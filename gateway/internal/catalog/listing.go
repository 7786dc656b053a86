package catalog

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// maxJoined bounds the listings of one catalog that keep a copy of their bytes.
const maxJoined = 64

// Viewer is whoever a catalog is shown to.
type Viewer interface {
	Sees(server string, kind relay.Kind, own string) bool
	// Reaches reports whether anything of an upstream could be seen.
	Reaches(server string) bool
	// Shadows reports whether the gateway has a tool of its own by this name, in place of an upstream's.
	Shadows(name string) bool
}

// VisibleTo reports whether the viewer may know of the entry.
func (e *Entry) VisibleTo(viewer Viewer, kind relay.Kind) bool {
	if e.Connect {
		return viewer.Reaches(e.Server)
	}
	return viewer.Sees(e.Server, kind, e.UpstreamName)
}

func (s *section) showsAnything(viewer Viewer) bool {
	empty := true
	for kind := range relay.Kind(relay.Kinds) {
		if slices.ContainsFunc(s.entries[kind], func(e *Entry) bool { return e.VisibleTo(viewer, kind) }) {
			return true
		}
		empty = empty && len(s.entries[kind]) == 0
	}
	return empty && viewer.Reaches(s.name)
}

// Listing is the items of one kind that one role sees.
type Listing struct {
	once    sync.Once
	entries []*Entry
	// Digest changes when the items do, and when one of their upstreams says that they have.
	Digest uint64
	joined map[Form]func() [][]byte
}

type listingKey struct {
	role string
	kind relay.Kind
}

var digestSeed = maphash.MakeSeed()

// Listing returns what a viewer sees. Viewers of one role share the work.
func (c *Catalog) Listing(kind relay.Kind, role string, viewer Viewer) *Listing {
	c.mu.Lock()
	l := c.listings[listingKey{role, kind}]
	join := !c.personal && len(c.listings) < maxJoined
	if l == nil {
		l = new(Listing)
		c.listings[listingKey{role, kind}] = l
	}
	c.mu.Unlock()
	l.once.Do(func() {
		for _, e := range c.entries[kind] {
			if e.VisibleTo(viewer, kind) && (kind != relay.Tools || !viewer.Shadows(e.Name)) {
				l.entries = append(l.entries, e)
				l.Digest += maphash.Bytes(digestSeed, e.modern) + uint64(c.sections[e.Server].announced(kind))
			}
		}
		l.joined = map[Form]func() [][]byte{}
		for _, form := range []Form{{}, {Modern: true}, {Portable: true}, {true, true}} {
			l.joined[form] = func() [][]byte { return Pieces(l.entries, form) }
			if join {
				l.joined[form] = sync.OnceValue(func() [][]byte { return [][]byte{bytes.Join(Pieces(l.entries, form), nil)} })
			}
		}
	})
	return l
}

// Pieces returns definitions with commas between them.
func Pieces(entries []*Entry, form Form) [][]byte {
	comma := []byte(",")
	pieces := make([][]byte, 0, 2*len(entries))
	for _, e := range entries {
		pieces = append(pieces, e.Encoded(form), comma)
	}
	return pieces[:max(0, len(pieces)-1)]
}

// Encoded is Pieces for the whole listing. The pieces must not be changed.
func (l *Listing) Encoded(form Form) [][]byte { return l.joined[form]() }

// Entries returns the items, which must not be changed.
func (l *Listing) Entries() []*Entry { return l.entries }
