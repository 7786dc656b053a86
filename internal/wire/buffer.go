package wire

import (
	"errors"
	"io"
	"math/bits"
	"sync"
	"sync/atomic"
)

// Errors of reading under Limits.
var (
	ErrTooLarge  = errors.New("the message is larger than the limit")
	ErrNoRoom    = errors.New("the gateway already holds limits.buffered_bytes of messages")
	ErrNeverRoom = errors.New("the message alone would take more than limits.buffered_bytes")
)

// Limits bound what one side may send.
type Limits struct {
	Bytes  int
	Depth  int
	Budget *Budget // nil for no bound on the total
}

// Budget bounds the bytes of large messages held at one time.
type Budget struct{ limit, used atomic.Int64 }

// SetLimit sets the bound.
func (b *Budget) SetLimit(bytes int64) { b.limit.Store(bytes) }

// Used returns the bytes now held.
func (b *Budget) Used() int64 { return b.used.Load() }

const (
	smallestClass = 12 // 4 KiB
	largestClass  = 23 // 8 MiB; larger buffers are left to the collector
	// unbudgeted is the size up to which a message costs no budget, so that
	// large transfers cannot shut out ordinary calls.
	unbudgeted = 64 << 10
)

// pools holds idle buffers, by power of two.
var pools [largestClass + 1]sync.Pool

// Buffer is pooled memory. After Release, neither it nor any slice of B may be used.
type Buffer struct {
	B      []byte
	budget *Budget
	// charged is all that it costs: its own size, once it is large, and its message's index.
	charged int64
}

// NewBuffer returns an empty buffer with room for size bytes.
func NewBuffer(size int) *Buffer {
	class := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	if class > largestClass {
		return &Buffer{B: make([]byte, 0, size)}
	}
	if b, ok := pools[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{B: make([]byte, 0, 1<<class)}
}

// Release gives the memory back. It does nothing on nil.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	if b.charged > 0 {
		b.budget.used.Add(-b.charged)
	}
	*b = Buffer{B: b.B[:0]}
	if class := bits.Len(uint(cap(b.B))) - 1; class >= smallestClass && class <= largestClass {
		pools[class].Put(b)
	}
}

// charge takes more from the budget, until Release.
func (b *Buffer) charge(more int64) error {
	if b.budget == nil {
		return nil
	}
	if b.charged+more > b.budget.limit.Load() {
		return ErrNeverRoom
	}
	if b.budget.used.Add(more) > b.budget.limit.Load() {
		b.budget.used.Add(-more)
		return ErrNoRoom
	}
	b.charged += more
	return nil
}

// reserve makes room for size bytes in all, within the budget.
func (b *Buffer) reserve(size int, limits Limits) error {
	b.budget = limits.Budget
	if size <= cap(b.B) {
		return nil
	}
	size = max(size, min(2*cap(b.B), limits.Bytes+1))
	if size > unbudgeted {
		if err := b.charge(int64(size) - b.charged); err != nil {
			return err
		}
	}
	larger := NewBuffer(size)
	b.B, larger.B = append(larger.B, b.B...), b.B
	larger.Release()
	return nil
}

// ReadAll reads r to its end. length is the announced size, or -1.
func ReadAll(r io.Reader, length int64, limits Limits) (*Buffer, error) {
	if length > int64(limits.Bytes) {
		return nil, ErrTooLarge
	}
	// An announced size costs the sender nothing, so it is believed only once a start has come, and only so far.
	const believed = 2 << 20
	b := NewBuffer(0)
	err := b.reserve(int(min(length+1, unbudgeted)), limits)
	for err == nil {
		var n int
		n, err = r.Read(b.B[len(b.B):cap(b.B)])
		b.B = b.B[:len(b.B)+n]
		switch {
		case len(b.B) > limits.Bytes:
			err = ErrTooLarge
		case errors.Is(err, io.EOF):
			return b, nil
		case err == nil && len(b.B) == cap(b.B):
			err = b.reserve(max(len(b.B), int(min(length, believed)))+1, limits)
		}
	}
	b.Release()
	return nil, err
}
