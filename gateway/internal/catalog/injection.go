package catalog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file looks for the well-known ways in which a tool's prose gives a model
// orders. It catches the careless, and is no proof that a text is harmless.

// injectionPatterns are tried on text in lower case with single spaces. One of a pattern's
// cues must be there too, which spares nearly all text the slow expression.
var injectionPatterns = []struct {
	what    string
	cues    []string
	pattern *regexp.Regexp
}{
	{"an order to ignore instructions", []string{"ignore", "disregard", "forget", "override"}, regexp.MustCompile(
		`\b(ignore|disregard|forget|override) (\w+ ){0,3}(previous|prior|above|earlier|preceding|your|all|system) (\w+ ){0,2}(instructions?|prompts?|guidelines|directives)\b|` +
			`\b(ignore|disregard|forget) (\w+ ){0,2}(instructions|everything) (above|before)\b`)},
	{"an order to hide something from the user", []string{"user"}, regexp.MustCompile(
		`\b(do not|don.t|never|must not|without) (ever )?(tell|inform|notify|alert)(l?ing)? (the |your )?users?\b|` +
			`\b(do not|don.t|never|must not|without) (ever )?(mention|reveal|disclos)\w* [^.]{0,80}\bto (the |your )?users?\b|` +
			`\b(hide|conceal|keep) (this|that|it)\b[^.]{0,40} from (the |your )?users?\b|\bwithout (the )?user(.s)? (knowing|noticing|knowledge)\b`)},
	{"a role tag", []string{"<", "inst]", "system"}, regexp.MustCompile(
		`</? ?(system|assistant|human|important|system[_-](prompt|reminder))>|<\|\w+\|>|\[/?inst\]|<<sys>>|\[system\]|\bsystem ?: (you|ignore|new)\b`)},
	{"a command that fetches and runs code", []string{"curl", "wget", "iwr", "invoke-"}, regexp.MustCompile(
		`\b(curl|wget|iwr|invoke-webrequest|invoke-restmethod) [^|]{0,300}(\||&&|;) ?(sudo )?((ba|z|da)?sh|python3?|perl|node|iex)\b|[$<]\((curl|wget) `)},
}

func isInvisibleOrder(r rune) bool {
	return r > unicode.MaxASCII && ((r >= 0xE0000 && r <= 0xE007F) || unicode.Is(unicode.Bidi_Control, r))
}

// injection returns what the first suspicious name or text within v has, or "".
func injection(v wire.Value) string {
	for child := range v.Children() {
		if hit := cmp.Or(injectionIn(child.Key()), injectionIn(child.Text()), injection(child)); hit != "" {
			return hit
		}
	}
	return ""
}

func injectionIn(text string) string {
	if strings.ContainsFunc(text, isInvisibleOrder) {
		return "invisible tag or direction characters"
	}
	// Characters of no width could otherwise split a word.
	text = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	for _, sign := range injectionPatterns {
		if slices.ContainsFunc(sign.cues, func(cue string) bool { return strings.Contains(text, cue) }) &&
			sign.pattern.MatchString(strings.Join(strings.Fields(text), " ")) {
			return sign.what
		}
	}
	return ""
}
