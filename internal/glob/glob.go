// Package glob matches names against the config's patterns. Unlike path.Match
// it gives no special meaning to a slash, which tool names and URIs contain.
package glob

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Set is a list of patterns. In a pattern, * matches any text, ? one
// character, and [abc] or [!abc] one of a class.
type Set struct{ any *regexp.Regexp }

var token = regexp.MustCompile(`(?s)\[!?[^\]]+\]|.`)

// Compile prepares patterns for matching.
func Compile(patterns []string) (Set, error) {
	if len(patterns) == 0 {
		return Set{}, nil
	}
	var choices []string
	for _, pattern := range patterns {
		expr := token.ReplaceAllStringFunc(pattern, translate)
		if _, err := regexp.Compile(expr); err != nil {
			return Set{}, fmt.Errorf("%q is not a valid pattern; check its [...] class", pattern)
		}
		// A name that itself contains brackets still matches when written out.
		choices = append(choices, expr, regexp.QuoteMeta(pattern))
	}
	compiled, err := regexp.Compile(`(?s)^(?:` + strings.Join(choices, "|") + `)$`)
	return Set{compiled}, err
}

// IsPattern reports whether text has a character that is special in a Set.
func IsPattern(text string) bool { return strings.ContainsAny(text, "*?[") }

func translate(token string) string {
	switch {
	case token == "*":
		return ".*"
	case token == "?":
		return "."
	case len(token) > 2 && token[0] == '[':
		class, negated := strings.CutPrefix(token[1:len(token)-1], "!")
		class = regexp.QuoteMeta(class)
		if negated {
			class = "^" + class
		}
		return "[" + class + "]"
	}
	return regexp.QuoteMeta(token)
}

// Match reports whether any pattern matches the whole of name.
func (s Set) Match(name string) bool { return s.any != nil && s.any.MatchString(name) }

// Starred is a list of patterns in which only * is special, as befits URIs. Each is the texts between its stars.
type Starred [][]string

// Stars prepares patterns for matching.
func Stars(patterns []string) (s Starred) {
	for _, pattern := range slices.Compact(slices.Clone(patterns)) {
		s = append(s, strings.Split(pattern, "*"))
	}
	return s
}

// Match reports whether any pattern matches the whole of name.
func (s Starred) Match(name string) bool {
	for _, parts := range s {
		rest, ok := strings.CutPrefix(name, parts[0])
		last := len(parts) - 1
		for i := 1; ok && i < last; i++ {
			_, rest, ok = strings.Cut(rest, parts[i])
		}
		if ok && ((last == 0 && rest == "") || (last > 0 && strings.HasSuffix(rest, parts[last]))) {
			return true
		}
	}
	return false
}
