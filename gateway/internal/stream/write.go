package stream

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/share"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// writeSize is the most that is written at once, so that a client's progress can be seen.
const writeSize = 256 << 10

// What wire.AppendEvent puts around a message.
const eventStart, eventEnd = "event: message\ndata: ", "\n\n"

// output is bytes for the client. They are written from where they lie, and are not changed.
type output struct {
	pieces [][]byte
	// event is set if the pieces are a message that has yet to be framed as an event.
	event bool
	// evictable is set if room in the budget stays taken until the client has read the pieces.
	evictable bool
	// transfer, unless nil, is already watching the client, and is told of its progress.
	transfer *share.Transfer
}

func (o output) size() (size int) {
	for _, piece := range o.pieces {
		size += len(piece)
	}
	return size
}

// write sends part of a response of unknown length.
func (s *Stream) write(out output) error {
	if !s.headed {
		header := s.w.Header()
		header.Set("Content-Type", "application/json")
		if s.accepts.Events {
			header.Set("Content-Type", "text/event-stream")
		}
		header.Set("Cache-Control", "no-cache, no-transform")
		header.Set("X-Accel-Buffering", "no")
		s.headed = true
	}
	if err := s.send(out); err != nil {
		return err
	}
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Time{})
	return nil
}

// send writes and flushes, within a deadline. If others wait for the room, a slow client is cut off sooner.
func (s *Stream) send(out output) error {
	size := out.size()
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(http1.WriteDeadline(size)) // not every ResponseWriter has deadlines
	transfer := out.transfer
	if out.evictable && s.budget != nil {
		transfer = s.newTransfer()
		transfer.Start(size)
		defer transfer.Stop()
	}
	var err error
	switch {
	case size == 0:
		_, err = s.w.Write(nil) // which writes the header
	case !out.event:
		err = s.writePieces(out.pieces, false, transfer)
	case size <= wire.Unbudgeted:
		_, err = s.w.Write(wire.AppendEvent(make([]byte, 0, size+32), bytes.Join(out.pieces, nil)))
	default:
		err = s.writeLongEvent(out.pieces, transfer)
	}
	if err != nil {
		return err
	}
	return control.Flush()
}

func (s *Stream) writeLongEvent(message [][]byte, transfer *share.Transfer) error {
	if _, err := s.w.Write([]byte(eventStart)); err != nil {
		return err
	}
	if err := s.writePieces(message, true, transfer); err != nil {
		return err
	}
	_, err := s.w.Write([]byte(eventEnd))
	return err
}

func (s *Stream) writePieces(pieces [][]byte, flatten bool, transfer *share.Transfer) error {
	var flat []byte
	for _, piece := range pieces {
		for part := range slices.Chunk(piece, writeSize) {
			if flatten && (bytes.IndexByte(part, '\n') >= 0 || bytes.IndexByte(part, '\r') >= 0) {
				flat = append(flat[:0], part...)
				wire.Flatten(flat)
				part = flat
			}
			if _, err := s.w.Write(part); err != nil {
				return err
			}
			transfer.Advance(len(part))
		}
	}
	return nil
}
