package approvals

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/width"

	"github.com/mcpgateway/mcp-gateway/internal/visible"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file fits a call into one line, because some clients show only the start of a form.

// These are in terminal columns.
const (
	// summaryWidth leaves room, in 80 columns, for a dialog's margins and for the backticks around the line.
	summaryWidth = 72
	// maxServerWidth, maxToolWidth and maxNameWidth keep names from crowding out the values.
	maxServerWidth, maxToolWidth, maxNameWidth = 16, 28, 16
	// minValueWidth is the least of a value that is worth showing.
	minValueWidth = 10
)

var (
	plainName = regexp.MustCompile(`^[\w.-]+$`)
	// location is one line that starts as a path or a URL does.
	location = regexp.MustCompile(`^(~?/|[A-Za-z]:[/\\]|\w+://).*$`)
	// unit is one character or one escape, which a cut must keep whole.
	unit = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.|.`)
)

// summary is a call in one line, and what the line leaves out.
type summary struct {
	line string
	// omitted counts the arguments that are not in the line, and shortened the names and values that are cut.
	omitted, shortened int
}

type summaryArgument struct {
	name, value string
	// rank is lower for a value that says more about a call.
	rank int
	// width is the room that the value is given.
	width int
}

// summarize gives every argument that fits a share of the line, so that no long one pushes the others out.
func summarize(server, tool string, arguments []byte) summary {
	var s summary
	s.line = s.fit(inline(server), maxServerWidth) + " " + s.fit(inline(tool), maxToolWidth)

	room := summaryWidth - columns(s.line)
	var shown []summaryArgument
	for _, a := range rankArguments(arguments) {
		a.width = min(columns(a.value), minValueWidth)
		needed := len(" =") + min(columns(a.name), maxNameWidth) + a.width
		if needed > room {
			s.omitted++
			continue
		}
		room -= needed
		shown = append(shown, a)
	}
	for _, a := range shown {
		extra := min(columns(a.value)-a.width, room)
		room -= extra
		s.line += " " + s.fit(a.name, maxNameWidth) + "=" + s.fit(a.value, a.width+extra)
	}
	return s
}

// rankArguments returns the arguments, by rank and then the shorter first.
func rankArguments(arguments []byte) []summaryArgument {
	var ranked []summaryArgument
	for argument := range wire.Trusted(arguments).Children() {
		name := argument.Key()
		if !plainName.MatchString(name) {
			name = oneLineJSON(argument.RawKey())
		}
		value := oneLineJSON(argument.Raw())
		ranked = append(ranked, summaryArgument{name: name, value: value, rank: rankOf(argument)})
	}
	slices.SortStableFunc(ranked, func(x, y summaryArgument) int {
		return cmp.Or(x.rank-y.rank, len(x.value)-len(y.value))
	})
	return ranked
}

// rankOf puts paths and URLs before ids and numbers, and those before prose.
func rankOf(argument wire.Value) int {
	text := string(argument.Raw())
	if argument.IsString() {
		text = argument.Text()
	}
	switch {
	case argument.IsString() && location.MatchString(text):
		return 0
	case !strings.ContainsAny(text, " \n"):
		return 1
	}
	return 2
}

// oneLineJSON spells a value as the full form does, without its indentation.
func oneLineJSON(raw []byte) string {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(visible.JSON(raw))) != nil {
		return inline(string(raw))
	}
	return inline(compact.String())
}

// inline makes text safe inside a Markdown code span.
func inline(text string) string { return strings.ReplaceAll(visible.Line(text), "`", `\u0060`) }

// fit cuts the middle out of text that is wider than limit, and counts it. A path keeps its start and its file name.
func (s *summary) fit(text string, limit int) string {
	if columns(text) <= limit {
		return text
	}
	s.shortened++
	units := unit.FindAllString(text, -1)
	var start, end string
	for room := limit - columns("…"); ; {
		fromEnd := columns(end) < columns(start)
		next := units[0]
		if fromEnd {
			next = units[len(units)-1]
		}
		room -= columns(next)
		switch {
		case room < 0:
			return start + "…" + end
		case fromEnd:
			end = next + end
			units = units[:len(units)-1]
		default:
			start += next
			units = units[1:]
		}
	}
}

func columns(text string) int {
	n := 0
	for _, r := range text {
		n++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}
