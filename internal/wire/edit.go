package wire

// Replace puts raw, which must be one JSON value with no spacing around it, in
// the value's place.
func (v Value) Replace(raw []byte) {
	if v.doc != nil {
		from := v.doc.end()
		v.doc.added = append(v.doc.added, raw...)
		v.pointAt(from)
	}
}

// ReplaceText puts a string in the value's place, unless it already is that string.
func (v Value) ReplaceText(text string) {
	if v.doc != nil && !v.Is(text) {
		from := v.doc.end()
		v.doc.added = AppendString(v.doc.added, text)
		v.pointAt(from)
	}
}

// Set replaces an object's member, or adds it at the end, and returns it.
func (v Value) Set(name string, raw []byte) Value {
	if member := v.Get(name); member.Exists() {
		member.Replace(raw)
		return member
	}
	if !v.IsObject() || !v.index() {
		return Value{}
	}
	d := v.doc
	// The leading comma is never read. It keeps SizeHint an upper bound.
	d.added = append(d.added, ',')
	from := d.end()
	d.added = append(AppendString(d.added, name), ':')
	return v.add(node{
		head:  span{from, d.end()},
		key:   span{from, d.end() - 1},
		plain: isPlain(d.bytes(span{from, d.end()})),
	}, raw)
}

// Object returns a member that is an object, first making it an empty one if it is not.
func (v Value) Object(name string) Value {
	if member := v.Get(name); member.IsObject() {
		return member
	}
	return v.Set(name, []byte("{}"))
}

// Append adds an item to the end of an array.
func (v Value) Append(raw []byte) {
	if v.IsArray() && v.index() {
		v.doc.added = append(v.doc.added, ',')
		v.add(node{}, raw)
	}
}

func (v Value) add(n node, raw []byte) Value {
	var last int32
	for child := range v.Children() {
		last = child.at
	}
	child := Value{v.doc, v.doc.link(v.at, last, n)}
	child.Replace(raw)
	return child
}

// Delete removes every member with one of the names, and reports whether there was any.
func (v Value) Delete(names ...string) bool {
	return v.IsObject() && v.DeleteFunc(func(member Value) bool {
		key := member.key()
		for _, name := range names {
			if string(key) == name {
				return true
			}
		}
		return false
	})
}

// DeleteFunc removes the children that drop picks, and reports whether it picked any.
func (v Value) DeleteFunc(drop func(Value) bool) (deleted bool) {
	var previous int32
	for child := range v.Children() {
		if !drop(child) {
			previous = child.at
			continue
		}
		nodes := v.doc.nodes
		if previous == 0 {
			nodes[v.at].first = nodes[child.at].next
		} else {
			nodes[previous].next = nodes[child.at].next
		}
		v.doc.markEdited(v.at)
		deleted = true
	}
	return deleted
}

// AppendTo appends the value's JSON, with its edits spliced in.
func (v Value) AppendTo(dst []byte) []byte {
	if v.doc == nil {
		return dst
	}
	d := v.doc
	n := &d.nodes[v.at]
	text := d.bytes(n.value)
	if !n.edited {
		return append(dst, text...)
	}
	dst = append(dst, text[0])
	for at := n.first; at != 0; at = d.nodes[at].next {
		if at != n.first {
			dst = append(dst, ',')
		}
		dst = append(dst, d.bytes(d.nodes[at].head)...)
		dst = Value{d, at}.AppendTo(dst)
		dst = append(dst, d.bytes(d.nodes[at].tail)...)
	}
	return append(dst, text[len(text)-1])
}

func (d *document) end() int32 { return int32(len(d.text) + len(d.added)) }

// pointAt makes the text added since from this node's value.
func (v Value) pointAt(from int32) {
	n := &v.doc.nodes[v.at]
	n.value = span{from, v.doc.end()}
	n.first = 0
	n.indexed = false
	n.edited = false
	v.doc.markEdited(n.parent)
}

func (d *document) markEdited(at int32) {
	for ; at != unindexed && !d.nodes[at].edited; at = d.nodes[at].parent {
		d.nodes[at].edited = true
	}
}
