package wire

import (
	"bytes"
	"cmp"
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
	line := newBufferUnder(&r.limits, 0)
	refused, err := r.appendLine(line)
	if err != nil && (!errors.Is(err, io.EOF) || len(line.B) == 0) {
		line.Release()
		return nil, err
	}
	line.complete()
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
		if refused == nil && err == nil {
			piece, refused = r.keep(dst, piece)
		}
		if refused == nil && (whole || errors.Is(err, io.EOF)) {
			refused = dst.join()
		}
		if refused != nil {
			dst.skip(piece)
		}
		if err != nil {
			return cmp.Or(refused, dst.pauseArrival()), err
		}
		if refused != nil {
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

// keep adds a piece to dst. If that would pass a limit, it returns what was not added.
func (r *LineReader) keep(dst *Buffer, piece []byte) (rest []byte, refused error) {
	if dst.size()+len(piece) > r.limits.Bytes {
		return piece, ErrTooLarge
	}
	return dst.write(piece)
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
	if size := cap(r.window.B); len(r.window.B) == size && size < Unbudgeted {
		r.window.Release()
		r.window = NewBuffer(Unbudgeted)
	}
	var n int
	n, r.err = r.source.Read(r.window.B[:cap(r.window.B)])
	r.window.B = r.window.B[:n]
	r.unread = r.window.B
}
