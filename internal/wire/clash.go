package wire

import (
	"slices"
	"strings"
	"unicode"
)

// Clash returns a member's name, at any depth, that is there twice, or in another letter case
// than a sibling. known, which may be nil, holds more spellings to keep to, by their Fold.
func (v Value) Clash(known map[string][]string) (string, bool) {
	if !v.index() {
		return "", v.IsObject() || v.IsArray() // a container that is too large to index counts as a clash
	}
	var seen map[string]bool
	if v.IsObject() {
		seen = map[string]bool{}
	}
	for child := range v.Children() {
		if seen != nil {
			key := child.Key()
			folded := Fold(key)
			if spellings := known[folded]; seen[folded] || (spellings != nil && !slices.Contains(spellings, key)) {
				return key, true
			}
			seen[folded] = true
		}
		if key, clashes := child.Clash(known); clashes {
			return key, true
		}
	}
	return "", false
}

// Fold is equal for names that some parser takes for one.
func Fold(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}
