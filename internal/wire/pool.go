package wire

import (
	"math/bits"
	"sync"
	"weak"
)

const (
	smallestClass = 12 // 4 KiB
	largestClass  = 16 // Unbudgeted
)

var (
	// smallBuffers holds idle buffers of up to Unbudgeted, by power of two.
	smallBuffers [largestClass + 1]sync.Pool
	largeBuffers weakPool
)

// NewBuffer returns an empty buffer with room for size bytes.
func NewBuffer(size int) *Buffer {
	if size > Unbudgeted {
		return largeBuffers.get(largeCapacity(size))
	}
	class := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	if b, ok := smallBuffers[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{B: make([]byte, 0, 1<<class)}
}

func recycle(b *Buffer) {
	switch size := cap(b.B); {
	case size > Unbudgeted && size == largeCapacity(size):
		largeBuffers.put(b)
	case size <= Unbudgeted && size >= 1<<smallestClass:
		smallBuffers[bits.Len(uint(size))-1].Put(b)
	}
}

// largeCapacity rounds a size up by less than an eighth, so that messages of about one size reuse each other's memory.
func largeCapacity(size int) int {
	step := 1 << (bits.Len(uint(size)) - 4)
	return (size + step - 1) / step * step
}

// weakPool holds idle buffers only until the next collection. A sync.Pool would keep
// them live through it, outside any budget, and so raise the heap's goal by twice their size.
type weakPool struct {
	mu         sync.Mutex
	byCapacity map[int][]weak.Pointer[Buffer]
}

func (p *weakPool) get(capacity int) *Buffer {
	if b := p.takeIdle(capacity); b != nil {
		return b
	}
	return &Buffer{B: make([]byte, 0, capacity)}
}

func (p *weakPool) takeIdle(capacity int) *Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	for idle := p.byCapacity[capacity]; len(idle) > 0; {
		b := idle[len(idle)-1].Value()
		idle = idle[:len(idle)-1]
		p.byCapacity[capacity] = idle
		if b != nil {
			return b
		}
	}
	return nil
}

func (p *weakPool) put(b *Buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byCapacity == nil {
		p.byCapacity = map[int][]weak.Pointer[Buffer]{}
	}
	p.byCapacity[cap(b.B)] = append(p.byCapacity[cap(b.B)], weak.Make(b))
}
