package wire

import (
	"bytes"
	"errors"
	"io"
)

// sampleSize is how much of each end of an oversized line is kept, for SalvageID.
const sampleSize = 128

// LineReader reads lines of bounded length.
type LineReader struct {
	source io.Reader
	limits Limits
	window *Buffer
	unread []byte // part of window
	err    error

	endAtCR bool // a carriage return ends a line by itself, as in an event stream
	afterCR bool
}

// NewLineReader reads lines that end in a line feed. Call Release when done.
func NewLineReader(source io.Reader, limits Limits) *LineReader {
	return &LineReader{source: source, limits: limits, window: NewBuffer(0)}
}

// Release gives the reader's memory back.
func (r *LineReader) Release() { r.window.Release() }

// Next returns the next line, which the caller releases. With the error of a
// limit it returns the line's two ends, and reading may go on.
func (r *LineReader) Next() (*Buffer, error) {
	line := NewBuffer(0)
	refused, err := r.appendLine(line)
	if err != nil && (!errors.Is(err, io.EOF) || len(line.B) == 0) {
		line.Release()
		return nil, err
	}
	return line, refused
}

// Ended reports whether the source has ended, and so whether the last line may be cut short.
func (r *LineReader) Ended() bool { return r.err != nil && len(r.unread) == 0 }

// appendLine appends one line to dst. If dst would pass a limit, only its two
// ends are kept, and refused says why.
func (r *LineReader) appendLine(dst *Buffer) (refused, err error) {
	// A line that never ends is given up after this much more than the limit.
	skippable := 4*r.limits.Bytes + 16<<20
	for {
		piece, whole, err := r.piece()
		if err != nil {
			return refused, err
		}
		if refused == nil {
			size := len(dst.B) + len(piece)
			refused = ErrTooLarge
			if size <= r.limits.Bytes {
				refused = dst.reserve(size, r.limits)
			}
		}
		dst.B = append(dst.B, piece...)
		if refused != nil {
			if len(dst.B) > 2*sampleSize {
				dst.B = append(dst.B[:sampleSize], dst.B[len(dst.B)-sampleSize:]...)
			}
			skippable -= len(piece)
			if skippable < 0 {
				return nil, refused
			}
		}
		if whole {
			return refused, nil
		}
	}
}

// piece returns unread bytes up to the end of the line, and whether they reach it.
func (r *LineReader) piece() (piece []byte, whole bool, err error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return nil, false, r.err
		}
		r.fill()
	}
	if r.afterCR && r.unread[0] == '\n' {
		r.unread = r.unread[1:]
	}
	r.afterCR = false
	piece = r.unread
	if end := bytes.IndexByte(piece, '\n'); end >= 0 {
		piece, whole = piece[:end], true
	}
	if r.endAtCR {
		if end := bytes.IndexByte(piece, '\r'); end >= 0 {
			piece = piece[:end]
			whole = true
			r.afterCR = true
		}
	}
	r.unread = r.unread[len(piece):]
	if whole {
		r.unread = r.unread[1:]
	}
	return piece, whole, nil
}

// fill reads more. The window stays small for streams that are mostly idle,
// and grows for one that fills it.
func (r *LineReader) fill() {
	if size := cap(r.window.B); len(r.window.B) == size && size < unbudgeted {
		r.window.Release()
		r.window = NewBuffer(unbudgeted)
	}
	var n int
	n, r.err = r.source.Read(r.window.B[:cap(r.window.B)])
	r.window.B = r.window.B[:n]
	r.unread = r.window.B
}
