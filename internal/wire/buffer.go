package wire

import (
	"cmp"
	"errors"
	"io"

	"github.com/mcpgateway/mcp-gateway/internal/share"
)

// segmentSize is the unit in which a message of unknown length grows.
const segmentSize = 128 << 10

// Buffer is pooled memory. After Release, neither it nor any slice of B may be used.
type Buffer struct {
	B []byte
	account
	// segments follow B while text of unknown length is read, and hold overflow bytes. All are of one size and are
	// joined once, because a buffer that doubled would leave garbage of every size, as much again as the message.
	segments []*Buffer
	overflow int
}

// Release gives the memory back. It does nothing on nil.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	// The memory is pooled first, so that whoever gets the room finds it there.
	b.dropSegments()
	owed := b.account
	*b = Buffer{B: b.B[:0]}
	recycle(b)
	owed.close()
}

// newBufferUnder returns a buffer that pays for its growth as the limits say.
func newBufferUnder(limits *Limits, size int) *Buffer {
	b := NewBuffer(size)
	b.budget = limits.Budget
	b.payer = limits.Payer
	return b
}

// size is the length of the text, with its segments.
func (b *Buffer) size() int { return len(b.B) + b.overflow }

// last returns the buffer that holds the end of the text.
func (b *Buffer) last() *Buffer {
	if len(b.segments) == 0 {
		return b
	}
	return b.segments[len(b.segments)-1]
}

// spare returns memory after the end of the text, which is not empty. Call extend with how much of it was filled.
func (b *Buffer) spare() ([]byte, error) {
	switch last := b.last(); {
	case len(last.B) < cap(last.B):
	case cap(b.B) < Unbudgeted:
		b.moveTo(NewBuffer(min(2*cap(b.B), Unbudgeted)))
	default:
		if err := b.payForText(b.size(), b.size()+segmentSize, true); err != nil {
			return nil, err
		}
		b.segments = append(b.segments, NewBuffer(segmentSize))
	}
	last := b.last()
	return last.B[len(last.B):cap(last.B)], nil
}

func (b *Buffer) extend(n int) {
	last := b.last()
	last.B = last.B[:len(last.B)+n]
	if last != b {
		b.overflow += n
	}
	b.arrival.Advance(n)
}

// write adds text to the end. If there is no room, it returns what was not added.
func (b *Buffer) write(text []byte) (rest []byte, err error) {
	for len(text) > 0 {
		spare, err := b.spare()
		if err != nil {
			return text, err
		}
		n := copy(spare, text)
		b.extend(n)
		text = text[n:]
	}
	return nil, nil
}

// join moves the segments into B.
func (b *Buffer) join() error {
	if len(b.segments) == 0 {
		return nil
	}
	capacity := b.size()
	// An event of many lines is joined again and again, so from the second time it gets room to spare.
	if cap(b.B) > Unbudgeted {
		capacity = max(capacity, cap(b.B)+cap(b.B)/2)
	}
	if err := b.payForText(b.size(), capacity, true); err != nil {
		return err
	}
	b.moveTo(NewBuffer(capacity))
	for _, segment := range b.segments {
		b.B = append(b.B, segment.B...)
	}
	b.dropSegments()
	return nil
}

func (b *Buffer) dropSegments() {
	for _, segment := range b.segments {
		segment.Release()
	}
	b.segments = nil
	b.overflow = 0
}

// moveTo copies B into another buffer's memory, and releases its own.
func (b *Buffer) moveTo(other *Buffer) {
	b.B, other.B = append(other.B, b.B...), b.B
	other.Release()
}

// skip adds text to a message that is refused. It keeps only the two ends, and gives back the room that the rest took.
func (b *Buffer) skip(text []byte) {
	for _, segment := range b.segments {
		b.keepEnds(segment.B)
	}
	b.dropSegments()
	b.keepEnds(text)
	if b.IsCharged() {
		b.moveTo(NewBuffer(0))
		b.close()
	}
}

func (b *Buffer) keepEnds(more []byte) {
	b.B = append(ends(b.B), more[:min(len(more), sampleSize)]...)
	b.B = ends(append(b.B, more[max(len(more)-sampleSize, min(len(more), sampleSize)):]...))
}

// ends cuts the middle out of a text, in place.
func ends(text []byte) []byte {
	if len(text) <= 2*sampleSize {
		return text
	}
	return append(text[:sampleSize], text[len(text)-sampleSize:]...)
}

// ReadAll reads r to its end. length is the announced size, or -1.
//
// An announced size costs the sender nothing, so it is believed only once Unbudgeted bytes have come.
// The body is then allocated once, and is evicted if the rest comes too slowly while others wait for room.
func ReadAll(r io.Reader, length int64, limits Limits) (*Buffer, error) {
	if length > int64(limits.Bytes) {
		return nil, ErrTooLarge
	}
	start := int(length) + 1 // one byte more than the body leaves room for the Read that finds its end
	if length > Unbudgeted {
		start = Unbudgeted
	}
	b := newBufferUnder(&limits, start)
	if err := b.readFrom(r, int(length), limits.Bytes); err != nil {
		b.Release()
		return nil, err
	}
	b.complete()
	return b, nil
}

func (b *Buffer) readFrom(r io.Reader, length, limit int) error {
	for {
		if len(b.B) == cap(b.B) && len(b.B) < length {
			if err := b.payForText(length, length+1, false); err != nil {
				return err
			}
			b.moveTo(NewBuffer(length + 1))
		}
		spare, err := b.spare()
		if err != nil {
			return err
		}
		n, err := r.Read(spare)
		b.extend(n)
		switch {
		case b.size() > limit:
			return ErrTooLarge
		case errors.Is(err, io.EOF):
			// An eviction can come just after the last byte. A reply is then still good, but a client's connection is not.
			if err := b.pauseArrival(); err != nil && b.payer.Direction == share.Request {
				return err
			}
			return b.join()
		case err != nil:
			return cmp.Or(b.pauseArrival(), err)
		}
	}
}
