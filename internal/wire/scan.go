package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Errors that tell a limit from a syntax error.
var (
	ErrTooDeep    = errors.New("JSON is nested deeper than limits.json_depth")
	ErrTooComplex = errors.New("JSON has too many protocol members")
)

// maxNodes bounds the index of one document, which could otherwise be twenty
// times the size of its text.
const maxNodes = 1 << 20

// An index is charged to its message's budget in steps of chargedNodes, at nodeCost each: a node, and its slice's slack.
const chargedNodes, nodeCost = 4096, 64

// unindexed, in place of a node, tells the scanner to record nothing.
const unindexed = -1

// scanner checks JSON's grammar. Its methods return the offset after what they
// read, or -1 with err set.
type scanner struct {
	doc    *document
	text   []byte
	base   int // the document offset of text[0]
	strict bool
	err    error
	// payer may be nil. It pays for the items that are indexed, and in a strict scan for all, since any may be later.
	payer *Buffer
	items int
}

func (s *scanner) chargeIndex() bool {
	if s.payer != nil && s.items <= maxNodes {
		s.err = s.payer.payForIndex(chargedNodes * nodeCost)
	}
	return s.err == nil
}

// eager reports whether a member holds protocol structure, which is indexed
// during the first scan. Any other container is indexed if it is ever entered.
func eager(quotedKey []byte) bool {
	switch string(quotedKey) {
	case `"params"`, `"result"`, `"_meta"`, `"content"`, `"contents"`, `"messages"`, `"resource"`:
		return true
	}
	return false
}

func (s *scanner) fail(at int, want string) int {
	if at >= len(s.text) {
		s.err = fmt.Errorf("JSON ends where %s should be", want)
	} else {
		s.err = fmt.Errorf("JSON has %q at byte %d, where %s should be", s.text[at], at, want)
	}
	return -1
}

func (s *scanner) space(i int) int {
	for i < len(s.text) {
		if c := s.text[i]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			break
		}
		i++
	}
	return i
}

// value reads one value, with room for that many more levels of nesting, and
// records its children under the given node.
func (s *scanner) value(i, room int, under int32) int {
	if i >= len(s.text) {
		return s.fail(i, "a value")
	}
	switch s.text[i] {
	case '"':
		return s.quoted(i)
	case '{':
		return s.container(i, room, under, '}')
	case '[':
		return s.container(i, room, under, ']')
	case 't':
		return s.literal(i, "true")
	case 'f':
		return s.literal(i, "false")
	case 'n':
		return s.literal(i, "null")
	}
	return s.number(i)
}

func (s *scanner) container(i, room int, under int32, closer byte) int {
	if room == 0 {
		s.err = ErrTooDeep
		return -1
	}
	if under != unindexed {
		s.doc.nodes[under].indexed = true
	}
	i++
	if end := s.space(i); end < len(s.text) && s.text[end] == closer {
		return end + 1
	}
	previous := int32(0)
	for ; ; i++ {
		head := i
		i = s.space(i)
		key, keyEnd := i, i
		if closer == '}' {
			keyEnd, i = s.key(i)
			if i < 0 {
				return -1
			}
		}
		if s.strict || under != unindexed {
			s.items++
			if s.items%chargedNodes == 0 && !s.chargeIndex() {
				return -1
			}
		}
		child := int32(unindexed)
		into := int32(unindexed)
		if under != unindexed {
			if len(s.doc.nodes) >= maxNodes {
				s.err = ErrTooComplex
				return -1
			}
			child = s.doc.link(under, previous,
				node{head: s.span(head, i), key: s.span(key, keyEnd), plain: isPlain(s.text[key:keyEnd])})
			previous = child
			if closer == ']' || eager(s.text[key:keyEnd]) {
				into = child
			}
		}
		end := s.value(i, room-1, into)
		if end < 0 {
			return -1
		}
		after := s.space(end)
		if child != unindexed {
			n := &s.doc.nodes[child]
			n.value = s.span(i, end)
			n.tail = s.span(end, after)
		}
		i = after
		if i < len(s.text) && s.text[i] == closer {
			return i + 1
		}
		if i >= len(s.text) || s.text[i] != ',' {
			return s.fail(i, "',' or '"+string(closer)+"'")
		}
	}
}

// key reads a member's name and colon, and returns the end of the name and the
// start of the value.
func (s *scanner) key(i int) (end, value int) {
	if i >= len(s.text) || s.text[i] != '"' {
		return 0, s.fail(i, "a member's name")
	}
	end = s.checkedString(i)
	if end < 0 {
		return 0, -1
	}
	i = s.space(end)
	if i >= len(s.text) || s.text[i] != ':' {
		return 0, s.fail(i, "':'")
	}
	return end, s.space(i + 1)
}

func (s *scanner) span(from, to int) span {
	return span{int32(s.base + from), int32(s.base + to)}
}

func (s *scanner) literal(i int, word string) int {
	if end := i + len(word); end <= len(s.text) && string(s.text[i:end]) == word {
		return end
	}
	return s.fail(i, "a value")
}

func (s *scanner) number(i int) int {
	if s.text[i] == '-' {
		i++
	}
	if i < len(s.text) && s.text[i] == '0' {
		i++
	} else {
		i = s.digits(i, "a value")
		if i < 0 {
			return -1
		}
	}
	if i < len(s.text) && s.text[i] == '.' {
		i = s.digits(i+1, "a digit")
		if i < 0 {
			return -1
		}
	}
	if i < len(s.text) && s.text[i]|0x20 == 'e' {
		i++
		if i < len(s.text) && (s.text[i] == '+' || s.text[i] == '-') {
			i++
		}
		return s.digits(i, "a digit")
	}
	return i
}

func (s *scanner) digits(i int, want string) int {
	start := i
	for i < len(s.text) && s.text[i]-'0' < 10 {
		i++
	}
	if i == start {
		return s.fail(i, want)
	}
	return i
}

func (s *scanner) quoted(i int) int {
	if s.strict {
		return s.checkedString(i)
	}
	if end := closingQuote(s.text, i+1); end >= 0 {
		return end + 1
	}
	return s.fail(len(s.text), "a closing quote")
}

// checkedString reads a string and refuses control characters and bad escapes.
func (s *scanner) checkedString(i int) int {
	text := s.text
	i++ // the opening quote
	for ; i < len(text); i++ {
		for i+8 < len(text) && plainWord(binary.LittleEndian.Uint64(text[i:])) {
			i += 8
		}
		for i < len(text)-1 && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
			i++
		}
		switch c := text[i]; {
		case c == '"':
			return i + 1
		case c < ' ':
			return s.fail(i, "an escape")
		case c == '\\':
			i = s.escape(i + 1)
			if i < 0 {
				return -1
			}
		}
	}
	return s.fail(len(text), "a closing quote")
}

// escape checks what follows a backslash and returns the offset of its last byte.
func (s *scanner) escape(i int) int {
	if i < len(s.text) {
		switch s.text[i] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			return i
		case 'u':
			for j := i + 1; j <= i+4; j++ {
				if j >= len(s.text) || (s.text[j]-'0' >= 10 && (s.text[j]|0x20)-'a' >= 6) {
					return s.fail(j, "a hexadecimal digit")
				}
			}
			return i + 4
		}
	}
	return s.fail(i, "an escape")
}

// plainWord reports whether eight bytes are free of quotes, backslashes and
// control characters.
func plainWord(w uint64) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	quotes := w ^ (ones * '"')
	slashes := w ^ (ones * '\\')
	return ((w-ones*' ')&^w|(quotes-ones)&^quotes|(slashes-ones)&^slashes)&highs == 0
}
