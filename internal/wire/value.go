package wire

import (
	"bytes"
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// span addresses a document's original text and, past its end, what edits added.
type span struct{ from, to int32 }

// node places one member or item. Node 0 is the root, so 0 also ends a list.
type node struct {
	head  span // from the previous comma up to the value: spacing, name and colon
	key   span // the quoted name; empty for an array's item
	value span
	tail  span // spacing after the value

	parent, first, next int32

	plain   bool // key has only ASCII, with no escape
	indexed bool // first is meaningful
	edited  bool // value no longer spells the children
}

type document struct {
	text  []byte
	added []byte
	nodes []node
}

// Rigor is how closely a scan looks at strings. The grammar around them is
// always checked.
type Rigor bool

const (
	// Strict checks escapes, control characters and UTF-8.
	Strict Rigor = true
	// Structural only finds where each string ends, at the speed of a memory search.
	Structural Rigor = false
)

// MaxDepth is the deepest nesting that any scan accepts.
const MaxDepth = 10000

// Parse scans one JSON value. The result refers to text and never changes it.
func Parse(text []byte, rigor Rigor, depth int) (Value, error) {
	return new(document).parse(text, rigor, depth, nil)
}

// Trusted scans JSON that was scanned before or that the gateway composed. The
// result is absent if the text is not JSON.
func Trusted(text []byte) Value {
	v, _ := Parse(text, Structural, MaxDepth)
	return v
}

func (d *document) parse(text []byte, rigor Rigor, depth int, payer *Buffer) (Value, error) {
	if len(text) > math.MaxInt32/2 {
		return Value{}, ErrTooLarge
	}
	d.text = text
	d.added = d.added[:0]
	d.nodes = append(d.nodes[:0], node{parent: unindexed})
	s := scanner{doc: d, text: text, strict: rigor == Strict, payer: payer}
	start := s.space(0)
	end := s.value(start, depth, 0)
	if end >= 0 && s.space(end) < len(text) {
		s.fail(s.space(end), "the end")
	}
	if s.err != nil {
		return Value{}, s.err
	}
	if rigor == Strict && !utf8.Valid(text) {
		return Value{}, errors.New("JSON is not valid UTF-8")
	}
	d.nodes[0].value = s.span(start, end)
	return Value{d, 0}, nil
}

func (d *document) bytes(s span) []byte {
	if n := int32(len(d.text)); s.from >= n {
		return d.added[s.from-n : s.to-n : s.to-n]
	}
	return d.text[s.from:s.to:s.to]
}

// link adds n to parent's children, after previous or else as the first.
func (d *document) link(parent, previous int32, n node) int32 {
	at := int32(len(d.nodes))
	n.parent = parent
	if len(d.nodes) == cap(d.nodes) {
		d.nodes = slices.Grow(d.nodes, len(d.nodes)) // append's smaller steps would leave four times the index as garbage
	}
	d.nodes = append(d.nodes, n)
	if previous == 0 {
		d.nodes[parent].first = at
	} else {
		d.nodes[previous].next = at
	}
	return at
}

// Value is a place in a scanned document. The zero Value is an absent one:
// reading it gives zero results and editing it does nothing, so lookups chain.
type Value struct {
	doc *document
	at  int32
}

// Exists reports whether the value is present; null is present.
func (v Value) Exists() bool { return v.doc != nil }

func (v Value) opener() byte {
	if v.doc == nil {
		return 0
	}
	return v.doc.bytes(v.doc.nodes[v.at].value)[0]
}

// IsObject reports whether the value is an object.
func (v Value) IsObject() bool { return v.opener() == '{' }

// IsArray reports whether the value is an array.
func (v Value) IsArray() bool { return v.opener() == '[' }

// IsString reports whether the value is a string.
func (v Value) IsString() bool { return v.opener() == '"' }

// IsNumber reports whether the value is a number.
func (v Value) IsNumber() bool {
	c := v.opener()
	return c == '-' || c-'0' < 10
}

// IsBool reports whether the value is true or false.
func (v Value) IsBool() bool {
	c := v.opener()
	return c == 't' || c == 'f'
}

// IsTrue reports whether the value is the boolean true.
func (v Value) IsTrue() bool { return v.opener() == 't' }

// IsNull reports whether the value is null.
func (v Value) IsNull() bool { return v.opener() == 'n' }

// Is reports whether the value is the given string.
func (v Value) Is(text string) bool {
	if !v.IsString() {
		return false
	}
	got, ok := unquote(v.Raw())
	return ok && string(got) == text
}

// Text returns a copy of a string's text, and "" for any other value.
func (v Value) Text() string {
	if !v.IsString() {
		return ""
	}
	text, _ := unquote(v.Raw())
	return string(text)
}

// AsKey returns a request id in a form that is equal for equal ids.
func (v Value) AsKey() string {
	if v.IsString() {
		return `"` + v.Text()
	}
	return string(v.Raw())
}

// Int returns a number written as an integer.
func (v Value) Int() (int64, bool) {
	if !v.IsNumber() {
		return 0, false
	}
	n, err := strconv.ParseInt(string(v.Raw()), 10, 64)
	return n, err == nil
}

// Whole returns a number that is a whole one however it is written, such as
// 42.0, and that JavaScript can hold exactly.
func (v Value) Whole() (int64, bool) {
	if !v.IsNumber() {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(v.Raw()), 64)
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53
}

// Raw returns the value's JSON, edits included. It may share the document's
// memory, and so is valid only until the message is released.
func (v Value) Raw() []byte {
	if v.doc == nil {
		return nil
	}
	if n := &v.doc.nodes[v.at]; !n.edited {
		return v.doc.bytes(n.value)
	}
	return v.Copy()
}

// Copy returns the value's JSON, edits included, in memory of its own.
func (v Value) Copy() []byte {
	if v.doc == nil {
		return nil
	}
	return v.AppendTo(make([]byte, 0, v.SizeHint()))
}

// SizeHint is at least the length of the value's JSON.
func (v Value) SizeHint() int {
	if v.doc == nil {
		return 0
	}
	n := &v.doc.nodes[v.at]
	size := int(n.value.to - n.value.from)
	if n.edited {
		size += len(v.doc.added)
	}
	return size
}

// index makes a container's children known, and reports whether they are.
func (v Value) index() bool {
	return v.doc != nil && (v.doc.nodes[v.at].indexed || v.scanChildren())
}

func (v Value) scanChildren() bool {
	if c := v.opener(); c != '{' && c != '[' {
		return false
	}
	d := v.doc
	if n := d.nodes[v.at]; !n.indexed {
		s := scanner{doc: d, text: d.bytes(n.value), base: int(n.value.from)}
		count := len(d.nodes)
		if s.value(0, MaxDepth, v.at) < 0 {
			d.nodes = d.nodes[:count]
			d.nodes[v.at] = n
			return false
		}
	}
	return true
}

// Children yields an object's members or an array's items, in order. The one
// just yielded may be edited or removed.
func (v Value) Children() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.index() {
			return
		}
		for at := v.doc.nodes[v.at].first; at != 0 && yield(Value{v.doc, at}); {
			at = v.doc.nodes[at].next
		}
	}
}

// Len counts an object's members or an array's items.
func (v Value) Len() (n int) {
	for range v.Children() {
		n++
	}
	return n
}

func (v Value) key() []byte { return v.doc.keyOf(&v.doc.nodes[v.at]) }

func (d *document) keyOf(n *node) []byte {
	if n.plain {
		return d.bytes(span{n.key.from + 1, n.key.to - 1})
	}
	name, _ := unquote(d.bytes(n.key))
	return name
}

func isPlain(quotedKey []byte) bool {
	for _, c := range quotedKey {
		if c == '\\' || c >= utf8.RuneSelf {
			return false
		}
	}
	return len(quotedKey) > 0
}

// Key returns the name under which an object holds this value.
func (v Value) Key() string {
	if v.doc == nil {
		return ""
	}
	return string(v.key())
}

// RawKey returns that name as it was written, with its quotes.
func (v Value) RawKey() []byte { return v.doc.bytes(v.doc.nodes[v.at].key) }

// Get returns an object's member. Of two with one name it returns the last, as
// most parsers do.
func (v Value) Get(name string) (found Value) {
	if !v.IsObject() || !v.index() {
		return found
	}
	d := v.doc
	quoted := int32(len(name) + len(`""`))
	for at := d.nodes[v.at].first; at != 0; at = d.nodes[at].next {
		if n := &d.nodes[at]; (!n.plain || n.key.to-n.key.from == quoted) && string(d.keyOf(n)) == name {
			found = Value{d, at}
		}
	}
	return found
}

// Ambiguous returns the first of the names, at most 64, that the object holds
// twice or in another letter case. Parsers disagree about such an object.
func (v Value) Ambiguous(names ...string) (string, bool) {
	if !v.IsObject() {
		return "", false
	}
	var seen, lengths uint64
	for _, name := range names {
		lengths |= 1 << (len(name) % 64)
	}
	for member := range v.Children() {
		key := member.key()
		plain := v.doc.nodes[member.at].plain
		if plain && lengths&(1<<(len(key)%64)) == 0 {
			continue
		}
		for i, name := range names {
			// Folding never shortens a name that is written in ASCII.
			if len(key) < len(name) || (plain && len(key) != len(name)) || !bytes.EqualFold(key, []byte(name)) {
				continue
			}
			if seen&(1<<i) != 0 || string(key) != name {
				return name, true
			}
			seen |= 1 << i
		}
	}
	return "", false
}
