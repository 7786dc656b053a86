package wire

// longSpan is the length from which text is cheaper to write from where it lies than to copy.
const longSpan = 4 << 10

// Pieces is AppendTo for a value that may be large. Joined, the pieces are the value's JSON. Short
// stretches are copied into scratch. Long ones are the document's own memory, and last only as long as it does.
func (v Value) Pieces(scratch []byte) [][]byte {
	if v.SizeHint() <= Unbudgeted {
		return [][]byte{v.AppendTo(scratch)}
	}
	s := splicer{doc: v.doc, short: scratch}
	s.value(v.at)
	return append(s.pieces, s.short)
}

type splicer struct {
	doc    *document
	pieces [][]byte
	short  []byte // what has been copied since the last piece
}

func (s *splicer) value(at int32) {
	d := s.doc
	n := &d.nodes[at]
	text := d.bytes(n.value)
	if !n.edited {
		s.add(text)
		return
	}
	s.short = append(s.short, text[0])
	for child := n.first; child != 0; child = d.nodes[child].next {
		if child != n.first {
			s.short = append(s.short, ',')
		}
		s.add(d.bytes(d.nodes[child].head))
		s.value(child)
		s.add(d.bytes(d.nodes[child].tail))
	}
	s.short = append(s.short, text[len(text)-1])
}

func (s *splicer) add(text []byte) {
	if len(text) >= longSpan {
		s.pieces = append(s.pieces, s.short, text)
		s.short = s.short[len(s.short):]
		return
	}
	// Growing a long piece by append would leave several times its size as garbage.
	if len(s.short) >= Unbudgeted-longSpan && len(s.short)+len(text) > cap(s.short) {
		s.pieces = append(s.pieces, s.short)
		s.short = make([]byte, 0, Unbudgeted)
	}
	s.short = append(s.short, text...)
}
