package catalog

import "slices"

// Comparer tells whose listings have changed. It compares two versions of a list once, and then asks
// each viewer only about the entries that differ. The zero Comparer is ready, and is for one goroutine.
// It keeps what it has compared alive, so it is for one round of changes.
type Comparer struct {
	differences map[[2]part]*difference
}

// difference is the entries that only one of two parts lists. A changed entry is in both.
type difference struct {
	removed []*Entry
	added   map[*Entry]bool
}

// Differ reports whether two listings of one kind have different items, or an upstream has said that they do.
func (c *Comparer) Differ(before, after Listing) bool {
	sameRole := before.viewer.Role() == after.viewer.Role()
	if sameRole && before.catalog == after.catalog {
		return false
	}
	kind, sameUpstreams := after.kind, before.catalog.builder == after.catalog.builder
	for rank, s := range after.catalog.sections {
		var was part
		if sameUpstreams {
			was = before.catalog.part(kind, rank)
		} else {
			was = before.catalog.partOf(kind, s.name)
		}
		if c.partsDiffer(before, after, was, after.catalog.part(kind, rank), sameRole) {
			return true
		}
	}
	return !sameUpstreams && slices.ContainsFunc(before.catalog.sections, func(s *Section) bool {
		gone := after.catalog.Section(s.name) == nil
		return gone && c.partsDiffer(before, after, before.catalog.partOf(kind, s.name), part{}, sameRole)
	})
}

func (c *Comparer) partsDiffer(before, after Listing, was, now part, sameRole bool) bool {
	kind := after.kind
	var d difference
	if was != now {
		d = *c.differenceOf(was, now)
	}
	for _, e := range d.removed {
		if e.shownTo(before.viewer, kind) {
			return true
		}
	}
	for e := range d.added {
		if e.shownTo(after.viewer, kind) {
			return true
		}
	}
	if sameRole {
		return false
	}
	for e := range now.listed() {
		if !d.added[e] && e.shownTo(before.viewer, kind) != e.shownTo(after.viewer, kind) {
			return true
		}
	}
	return false
}

func (c *Comparer) differenceOf(was, now part) *difference {
	key := [2]part{was, now}
	if c.differences[key] == nil {
		if c.differences == nil {
			c.differences = map[[2]part]*difference{}
		}
		c.differences[key] = compareParts(was, now)
	}
	return c.differences[key]
}

// compareParts takes every entry for changed if the upstream has announced a change and sent the same list.
func compareParts(was, now part) *difference {
	type version struct {
		upstreamName string
		digest       uint64
		announced    int
	}
	earlier := map[version]*Entry{}
	for e := range was.listed() {
		earlier[version{e.UpstreamName, e.digest, was.announced}] = e
	}
	d := &difference{added: map[*Entry]bool{}}
	for e := range now.listed() {
		v := version{e.UpstreamName, e.digest, now.announced}
		if earlier[v] == nil {
			d.added[e] = true
		}
		delete(earlier, v)
	}
	for _, e := range earlier {
		d.removed = append(d.removed, e)
	}
	return d
}
