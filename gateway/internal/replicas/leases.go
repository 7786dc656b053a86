package replicas

import (
	"bytes"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/store"
)

// A lease is the owner's id, stored under the name of what it owns. It holds for as long as its owner lives.
const (
	// leaseLife is how long a lease that nobody uses is kept.
	leaseLife = 24 * time.Hour
	// recheckAfter is when a lease that is in use is read again, in the background.
	recheckAfter = 5 * time.Second
	// staleAfter is when it is read again before it is used.
	staleAfter  = time.Minute
	forgetAfter = time.Hour
)

type lease struct {
	owner   string
	checked time.Time
}

// Owner returns the replica that owns something, or nil for this one. What has no living owner gets one.
func (s *Set) Owner(name string) *Replica {
	s.mu.Lock()
	var known lease
	if l := s.leases[name]; l != nil {
		if known = *l; time.Since(l.checked) > recheckAfter {
			l.checked = time.Now()
		}
	}
	s.mu.Unlock()

	owner := s.able(known.owner)
	switch age := time.Since(known.checked); {
	case owner == nil || age > staleAfter:
		owner = s.settle(name, known.owner)
	case age > recheckAfter:
		s.tasks.Go(func(context.Context) { s.settle(name, known.owner) })
	}
	if owner.ID == s.ID {
		return nil
	}
	return owner
}

// able returns a replica if it can be given work.
func (s *Set) able(id string) *Replica {
	if r := s.Find(id); r != nil && !r.Leaving {
		return r
	}
	return nil
}

// settle agrees with the store on an owner. previous is the one that this replica knew of, if any.
func (s *Set) settle(name, previous string) (owner *Replica) {
	for settled := false; !settled; {
		stored, err := s.db.Get(store.Leases, name)
		if owner = s.able(string(stored)); owner == nil {
			owner = s.able(previous)
		}
		if owner == nil && (err != nil || (stored == nil && s.inDoubt())) {
			owner = s.askAround(name)
		}
		// A replica takes what it is asked for, which spares that request a hop.
		if owner == nil && err == nil {
			owner = s.able(s.ID)
		}
		if owner == nil {
			owner = s.draw(name)
		}
		if err == nil {
			settled, err = s.db.Swap(store.Leases, name, stored, []byte(owner.ID), time.Now().Add(leaseLife))
		}
		settled = settled || err != nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leases[name] = &lease{owner.ID, time.Now()}
	return owner
}

func (s *Set) inDoubt() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.doubtUntil)
}

// knownOwner returns the id of a lease's owner as this replica last knew it, or "".
func (s *Set) knownOwner(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.leases[name]; l != nil {
		return l.owner
	}
	return ""
}

// askAround returns the owner that some other replica knows of, for when the store cannot say.
func (s *Set) askAround(name string) *Replica {
	for _, id := range s.tell(Hop{Lease: name}) {
		if owner := s.able(id); owner != nil {
			return owner
		}
	}
	return nil
}

// restoreLeases writes this replica's own back to a store that may have lost them.
func (s *Set) restoreLeases(ctx context.Context) {
	s.mu.Lock()
	leases := maps.Clone(s.leases)
	s.mu.Unlock()
	for name, l := range leases {
		if l.owner == s.ID && ctx.Err() == nil {
			_, _ = s.db.Swap(store.Leases, name, nil, []byte(s.ID), time.Now().Add(leaseLife)) // another outage leads here again
		}
	}
}

// draw picks the same owner on every replica, with no word from the store.
func (s *Set) draw(name string) *Replica {
	able := slices.DeleteFunc(s.All(), func(r Replica) bool { return r.Leaving })
	if len(able) == 0 {
		return &Replica{ID: s.ID}
	}
	return new(slices.MaxFunc(able, func(a, b Replica) int {
		x, y := sha256.Sum256([]byte(a.ID+name)), sha256.Sum256([]byte(b.ID+name))
		return bytes.Compare(x[:], y[:])
	}))
}

// Sweep forgets the leases that have not been used lately.
func (s *Set) Sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.leases, func(_ string, l *lease) bool { return time.Since(l.checked) > forgetAfter })
}
