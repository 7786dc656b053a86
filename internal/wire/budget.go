package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/share"
)

// Errors of reading under Limits.
var (
	ErrTooLarge  = errors.New("the message is larger than the limit")
	ErrNoRoom    = errors.New("the gateway already holds limits.buffered_bytes of messages")
	ErrNeverRoom = errors.New("the message alone would take more than limits.buffered_bytes")
	// ErrEvicted is an ErrNoRoom.
	ErrEvicted = fmt.Errorf("%w, and this one was arriving too slowly to keep its room", ErrNoRoom)
)

// Unbudgeted is the size up to which a message costs no budget, so that large transfers cannot shut out ordinary calls.
const Unbudgeted = 64 << 10

// Limits bound what one side may send.
type Limits struct {
	Bytes  int
	Depth  int
	Budget *Budget // nil for no bound on the total
	Payer  Payer
}

// Payer says whose share of the Budget a message takes, and how it waits for room.
type Payer struct {
	Caller    string
	Direction share.Direction
	// Context ends a wait for room. Without a Context, a message that finds no room is refused at once.
	Context context.Context
	// KeepWaiting, unless nil, can end a wait sooner. It is told when the wait began.
	KeepWaiting func(since time.Time) bool
	// Source, unless nil, is cancelled to evict a message that arrives too slowly. That must make a blocked Read fail.
	Source interface{ Cancel(cause error) }
}

// PaidBy returns the limits with a Payer.
func (l Limits) PaidBy(payer Payer) Limits {
	l.Payer = payer
	return l
}

// Budget bounds the bytes of large messages held at one time, and divides them between callers.
type Budget struct {
	limit atomic.Int64
	once  sync.Once
	space *share.Space
}

// SetLimit sets the bound.
func (b *Budget) SetLimit(bytes int64) { b.limit.Store(min(bytes, math.MaxInt)) }

func (b *Budget) bound() int { return int(b.limit.Load()) }

// Space returns what the budget's messages draw on.
func (b *Budget) Space() *share.Space {
	b.once.Do(func() { b.space = share.NewSpace(b.bound) })
	return b.space
}

// Used returns the bytes now held.
func (b *Budget) Used() int64 {
	used, _ := b.Space().Usage()
	return int64(used)
}

// IsShort reports whether a message is waiting for room.
func (b *Budget) IsShort() bool {
	_, waiting := b.Space().Usage()
	return waiting > 0
}

// account is what one Buffer owes to a Budget.
type account struct {
	budget *Budget
	payer  Payer
	// claim is nil until something is charged.
	claim *share.Claim
	// text is the capacity that has been paid for, and index the cost of the message's index.
	text, index int
	// arrival watches a charged message that is read from a Source.
	arrival *share.Transfer
}

// payForText pays for the capacity that a message of at least size bytes is to have, and watches the rest arrive.
func (a *account) payForText(size, capacity int, openEnded bool) error {
	if a.budget == nil {
		return nil
	}
	if size > max(a.budget.bound(), Unbudgeted) {
		return ErrNeverRoom
	}
	capacity = largeCapacity(capacity)
	if capacity <= a.text {
		return nil
	}
	// The time spent waiting for room is not the sender's fault.
	if err := a.pauseArrival(); err != nil {
		return err
	}
	if err := a.pay(a.costOf(capacity-a.text), openEnded); err != nil {
		return err
	}
	a.text = capacity
	if source := a.payer.Source; a.arrival == nil && source != nil {
		evict := func() { source.Cancel(ErrEvicted) }
		a.arrival = a.budget.Space().NewTransfer(a.payer.Caller, a.payer.Direction.Sender(), evict)
	}
	a.arrival.Start(capacity)
	return nil
}

// payForIndex pays for more of the index. A reply is not refused for the size of its index, since its call has run.
func (a *account) payForIndex(more int) error {
	if a.budget == nil {
		return nil
	}
	a.index += more
	if a.payer.Direction == share.Request && a.text+a.index > a.budget.bound() {
		return ErrNeverRoom
	}
	return a.pay(more, false)
}

func (a *account) pay(bytes int, openEnded bool) error {
	if a.claim == nil {
		a.claim = a.budget.Space().NewClaim(a.payer.Caller, a.payer.Direction)
	}
	need := share.Need{Bytes: bytes, OpenEnded: openEnded, KeepWaiting: a.payer.KeepWaiting}
	if a.payer.Context == nil {
		need.KeepWaiting = func(time.Time) bool { return false }
	}
	if err := a.claim.Grow(cmp.Or(a.payer.Context, context.Background()), need); err != nil {
		return ErrNoRoom // whatever ended the wait, the cause is the gateway's own shortage
	}
	return nil
}

// pauseArrival stops watching the sender, and returns ErrEvicted if the message lost its room while it was arriving.
func (a *account) pauseArrival() error {
	evicted := a.arrival.Stop()
	if evicted {
		return ErrEvicted
	}
	return nil
}

// complete says that the message needs no more room for now, and gives back what its last segment did not use.
func (b *Buffer) complete() {
	if b.claim == nil {
		return
	}
	_ = b.pauseArrival() // an eviction that came after the last byte takes nothing from the message
	if unused := b.text - cap(b.B); unused > 0 {
		b.claim.Shrink(b.costOf(unused))
		b.text -= unused
	}
	b.claim.Complete()
}

// costOf counts a request's text twice, because it is copied when it is spliced for its upstream.
func (a *account) costOf(text int) int {
	if a.payer.Direction == share.Request {
		return 2 * text
	}
	return text
}

// close gives back all that was charged.
func (a *account) close() {
	if a.claim != nil {
		_ = a.pauseArrival()
		a.claim.Release()
	}
	*a = account{}
}

// IsCharged reports whether the buffer counts against a Budget. It is false for nil.
func (b *Buffer) IsCharged() bool { return b != nil && b.claim != nil }

// IsCharged reports whether the message counts against a Budget. It is false for nil.
func (m *Message) IsCharged() bool { return m != nil && m.buffer.IsCharged() }

// ChargeTo moves the message's cost to a caller's share, once it is known whose the message is.
func (m *Message) ChargeTo(caller string) {
	if m.IsCharged() {
		m.buffer.claim.GiveTo(caller)
	}
}

// KeepCharge keeps the message's cost in its budget, to cover a clone, until the returned function is called.
func (m *Message) KeepCharge() (release func()) {
	if !m.IsCharged() {
		return func() {}
	}
	m.buffer.claim.Retain()
	return m.buffer.claim.Release
}

// CopyItem returns a copy of one message of the batch m. The batch's cost
// stays in its budget until the batch and every such copy have been released.
func (m *Message) CopyItem(item Value) *Message {
	message := NewMessage(item.Copy())
	if m.IsCharged() {
		m.buffer.claim.Retain()
		message.buffer = &Buffer{account: account{claim: m.buffer.claim}}
	}
	return message
}
