package stream

import "slices"

// SendAhead writes one answer of a batch before the others, and returns when the client has taken it or has gone.
// It becomes an event of its own, or else the next item of a JSON array. RestOfBatch says what must follow.
func (s *Stream) SendAhead(message [][]byte) {
	out := output{pieces: message, event: s.accepts.Events, evictable: true}
	if !out.event {
		out.pieces = slices.Concat([][]byte{s.beforeItem()}, message)
	}
	s.sentAhead = true
	if !s.becomeWriter() {
		return
	}
	if err := s.write(out); err != nil {
		s.mu.Lock()
		s.dropClient()
		s.mu.Unlock()
	}
	s.flush() // what was queued meanwhile
}

// becomeWriter waits until no other goroutine is writing, and reports whether the stream is still open.
// If so, the caller must call flush.
func (s *Stream) becomeWriter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flushed != nil {
		flushed := s.flushed
		s.mu.Unlock()
		<-flushed
		s.mu.Lock()
	}
	if s.closed {
		return false
	}
	s.started = true
	s.flushed = make(chan struct{})
	return true
}

// RestOfBatch returns what Finish must write to answer a batch, given the messages
// that were not sent ahead, each in pieces. It returns nil if there is nothing to write.
func (s *Stream) RestOfBatch(messages [][][]byte) (pieces [][]byte) {
	before := s.beforeItem()
	for _, message := range messages {
		pieces = append(append(pieces, before), message...)
		before = []byte(",")
	}
	if pieces == nil && !s.inArray() {
		return nil
	}
	return append(pieces, []byte("]"))
}

// inArray reports whether SendAhead has left a JSON array open.
func (s *Stream) inArray() bool { return s.sentAhead && !s.accepts.Events }

func (s *Stream) beforeItem() []byte {
	if s.inArray() {
		return []byte(",")
	}
	return []byte("[")
}
