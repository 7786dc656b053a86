package wire

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// Digest hashes a value so that key order, spacing and the choice of escapes
// make no difference. The spelling of numbers does.
func (v Value) Digest() [sha256.Size]byte {
	scratch := NewBuffer(v.SizeHint())
	defer scratch.Release()
	return sha256.Sum256(v.appendCanonical(scratch.B))
}

func (v Value) appendCanonical(dst []byte) []byte {
	if v.IsString() {
		return appendCanonicalString(dst, v.Raw())
	}
	if !v.index() {
		return v.AppendTo(dst)
	}
	children := make([]Value, 0, 8)
	for child := range v.Children() {
		children = append(children, child)
	}
	if v.IsObject() {
		slices.SortStableFunc(children, func(a, b Value) int { return bytes.Compare(a.key(), b.key()) })
	}
	dst = append(dst, v.opener())
	for _, child := range children {
		dst = appendCanonicalString(dst, v.doc.bytes(v.doc.nodes[child.at].key))
		dst = append(child.appendCanonical(dst), ',')
	}
	return append(dst, ';')
}

func appendCanonicalString(dst, quoted []byte) []byte {
	if isPlain(quoted) {
		return append(dst, quoted...)
	}
	text, ok := unquote(quoted)
	// Decoding maps every lone surrogate to U+FFFD, which would make different strings equal.
	if !ok || bytes.Contains(text, []byte("\uFFFD")) {
		return append(append(dst, '!'), quoted...)
	}
	return AppendString(dst, string(text))
}
