package share

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// A heavy caller's transfer is evicted for a lighter caller once
	// it is heavyGrace behind the pace that would end it in heavyDuration.
	heavyGrace    = time.Second
	heavyDuration = 10 * time.Second
	// Any transfer is evicted for a caller who holds no more, once it is stalledGrace behind slowestRate.
	stalledGrace = 10 * time.Second
	slowestRate  = 64 << 10 // bytes a second
	// reclaimInterval keeps many waiting claims from each searching all the transfers.
	reclaimInterval = 10 * time.Millisecond
)

// Peer is who is at the other end of a Transfer.
type Peer int

const (
	// Upstream sets its own pace, and need only keep slowestRate. Its reply is for a call that has run.
	Upstream Peer = iota
	// Client is sending a request, or reading an answer.
	Client
)

// Sender returns who sends the messages that travel in a direction.
func (d Direction) Sender() Peer {
	if d == Request {
		return Client
	}
	return Upstream
}

// Transfer is bytes of a Space that wait on a peer, who is sending them or reading them. A transfer
// is evicted only while a claim waits and the peer is behind. The heaviest caller's go first.
type Transfer struct {
	space  *Space
	caller string
	peer   Peer
	evict  func()

	// These are guarded by the Space.
	size                 int
	heavyPace, leastPace pace
	stoppedAt            time.Time

	// mu is held while evict runs, so that it never runs after Stop.
	mu               sync.Mutex
	running, evicted bool
}

// pace follows how far a peer is behind a rate. Being ahead earns nothing, since socket buffers take a burst.
type pace struct {
	rate int // bytes a second
	// reached is when a peer who kept the rate would have come this far.
	reached time.Time
}

func (p *pace) advance(n int, now time.Time) {
	p.reached = p.reached.Add(time.Duration(n) * time.Second / time.Duration(p.rate))
	if p.reached.After(now) {
		p.reached = now
	}
}

// NewTransfer returns a transfer that has not started. evict must make it fail soon, and must not call Stop.
func (s *Space) NewTransfer(caller string, peer Peer, evict func()) *Transfer {
	now := time.Now()
	leastPace := pace{rate: slowestRate, reached: now}
	return &Transfer{
		space: s, caller: caller, peer: peer, evict: evict,
		heavyPace: leastPace, leastPace: leastPace, stoppedAt: now,
	}
}

// Start watches a transfer of about size bytes. After a Stop, the peer is as far behind as before.
// It does nothing on nil.
func (t *Transfer) Start(size int) {
	if t == nil {
		return
	}
	t.mu.Lock()
	t.running = true
	t.mu.Unlock()

	t.space.mu.Lock()
	defer t.space.mu.Unlock()
	t.size = size
	if t.peer == Client {
		t.heavyPace.rate = max(size/int(heavyDuration/time.Second), slowestRate)
	}
	pause := time.Since(t.stoppedAt)
	t.heavyPace.reached = t.heavyPace.reached.Add(pause)
	t.leastPace.reached = t.leastPace.reached.Add(pause)
	t.space.transfers[t] = struct{}{}
}

// Advance records that the peer has sent or read n more bytes. It does nothing on nil.
func (t *Transfer) Advance(n int) {
	if t == nil {
		return
	}
	now := time.Now()
	t.space.mu.Lock()
	defer t.space.mu.Unlock()
	t.heavyPace.advance(n, now)
	t.leastPace.advance(n, now)
}

// Stop stops watching, and reports whether the transfer has been evicted. It does nothing on nil.
func (t *Transfer) Stop() (evicted bool) {
	if t == nil {
		return false
	}
	t.space.mu.Lock()
	delete(t.space.transfers, t)
	t.stoppedAt = time.Now()
	t.space.mu.Unlock()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = false
	return t.evicted
}

// reclaim evicts enough slow transfers for the lightest claim that waits.
func (s *Space) reclaim() {
	for _, t := range s.chooseVictims() {
		t.mu.Lock()
		if t.running {
			t.evicted = true
			t.evict()
		}
		t.mu.Unlock()
	}
}

func (s *Space) chooseVictims() []*Transfer {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.reclaimedAt) < reclaimInterval {
		return nil
	}
	s.reclaimedAt = now
	s.settleLocked()

	lightest, needed := s.lightestWaiterLocked()
	weights := map[string]int{}
	var victims []*Transfer
	for t := range s.transfers {
		if now.Sub(t.heavyPace.reached) < heavyGrace {
			continue
		}
		weight := s.weightLocked(t.caller)
		// One message, however large, is not more than a caller's share.
		overShare := s.isHeavy(weight) && weight > lightest && weight >= 2*t.size
		stalled := now.Sub(t.leastPace.reached) >= stalledGrace
		if (overShare || stalled) && s.mustYieldLocked(t, weight) {
			weights[t.caller] = weight
			victims = append(victims, t)
		}
	}
	slices.SortFunc(victims, func(a, b *Transfer) int {
		return cmp.Or(weights[b.caller]-weights[a.caller], a.leastPace.reached.Compare(b.leastPace.reached))
	})
	for i, t := range victims {
		if needed <= 0 {
			return victims[:i]
		}
		needed -= t.size
		delete(s.transfers, t)
	}
	return victims
}

// mustYieldLocked reports whether a claim waits that has a right to a transfer's room. A heavier
// caller has none. Nor has a request, which can be refused safely, to the room of an upstream's reply.
func (s *Space) mustYieldLocked(t *Transfer, weight int) bool {
	for c := range s.waiting {
		if (t.peer == Client || !c.mayBeRefused) && s.weightLocked(c.caller) <= weight {
			return true
		}
	}
	return false
}

// lightestWaiterLocked returns the least that a waiting caller would hold once served, and what that caller waits for.
func (s *Space) lightestWaiterLocked() (weight, needed int) {
	for c, n := range s.waiting {
		if w := s.weightLocked(c.caller) + n; needed == 0 || w < weight {
			weight = w
			needed = n
		}
	}
	return weight, needed
}

func (s *Space) isHeavy(weight int) bool { return weight > s.limit()/4 }
