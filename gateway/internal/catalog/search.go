package catalog

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file ranks tools with BM25. Each tool keeps its own words, so a caller's
// ranking is of their tools alone, and no index is built for each role.

const (
	// The usual values.
	saturation, lengthWeight = 1.2, 0.75
	// A word in a name counts as so many in a description.
	nameWeight, titleWeight = 3, 2
	maxQueryTerms           = 32
)

// document is a tool's words, with their weighted counts.
type document struct {
	counts map[string]float32
	length float64
}

func documentOf(e *Entry) document {
	d := document{counts: map[string]float32{}}
	add := func(text string, weight float32) {
		for _, term := range terms(text) {
			d.counts[term] += weight
			d.length += float64(weight)
		}
	}
	tool := wire.Trusted(e.modern)
	add(e.Name, nameWeight)
	if !e.exact {
		add(e.UpstreamName, 1)
	}
	add(cmp.Or(tool.Get("title").Text(), tool.Get("annotations").Get("title").Text()), titleWeight)
	add(tool.Get("description").Text(), 1)
	for schema := range subschemas(tool.Get("inputSchema")) {
		add(schema.Get("description").Text(), 0.5)
		for property := range schema.Get("properties").Children() {
			add(property.Key(), 1)
		}
	}
	return d
}

// terms splits at anything but letters and digits, within camelCase, and between the characters of scripts that have no
// spaces.
func terms(text string) (all []string) {
	var word []rune
	flush := func() {
		if term := stem(strings.ToLower(string(word))); term != "" {
			all = append(all, term)
		}
		word = word[:0]
	}
	runes := []rune(text)
	for i, r := range runes {
		alone := r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
		if alone || (i > 0 && unicode.IsUpper(r) && unicode.IsLower(runes[i-1])) {
			flush()
		}
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) {
			word = append(word, r)
			if !alone {
				continue
			}
		}
		flush()
	}
	flush()
	return all
}

// stem makes the common forms of an English word one, and drops the words that say nothing.
func stem(word string) string {
	switch word {
	case "a", "an", "the", "of", "to", "in", "on", "for", "and", "or", "is", "are", "it", "this", "that", "with",
		"i", "me", "my":
		return ""
	}
	for _, rule := range [...][2]string{
		{"ies", "y"}, {"ied", "y"}, {"ss", "ss"}, {"us", "us"}, {"s", ""}, {"ing", ""}, {"ed", ""},
	} {
		if root, found := strings.CutSuffix(word, rule[0]); found && len(root) >= 3 {
			word = root + rule[1]
			break
		}
	}
	if len(word) > 3 {
		return strings.TrimSuffix(word, "e")
	}
	return word
}

// Search returns the tools that best match a query, the best first.
func (l Listing) Search(query string, limit int) []*Entry { return search(l.Entries(), query, limit) }

func search(entries []*Entry, query string, limit int) []*Entry {
	wanted := slices.Compact(slices.Sorted(slices.Values(terms(query))))
	wanted = wanted[:min(len(wanted), maxQueryTerms)]
	counts := make([]float32, len(entries)*len(wanted))
	having := make([]float64, len(wanted))
	var total float64
	for i, e := range entries {
		d := e.derived.document()
		total += d.length
		for j, term := range wanted {
			if count := d.counts[term]; count > 0 {
				counts[i*len(wanted)+j] = count
				having[j]++
			}
		}
	}
	n := float64(len(entries))
	rarity := make([]float64, len(wanted))
	for j := range wanted {
		rarity[j] = math.Log(1 + (n-having[j]+0.5)/(having[j]+0.5))
	}
	type hit struct {
		entry *Entry
		score float64
	}
	var best []hit
	for i, e := range entries {
		h := hit{entry: e}
		damping := saturation * (1 - lengthWeight + lengthWeight*e.derived.document().length*n/max(total, 1))
		for j, count := range counts[i*len(wanted) : (i+1)*len(wanted)] {
			h.score += rarity[j] * float64(count) * (saturation + 1) / (float64(count) + damping)
		}
		if query == e.Name || query == e.UpstreamName {
			h.score += 1000
		}
		if at := sort.Search(len(best), func(k int) bool { return best[k].score < h.score }); h.score > 0 && at < limit {
			best = slices.Insert(best[:min(len(best), limit-1)], at, h)
		}
	}
	found := make([]*Entry, len(best))
	for i, h := range best {
		found[i] = h.entry
	}
	return found
}
