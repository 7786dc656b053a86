package approvals

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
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
	// minValueWidth is the least that a value is given. A cut text that has less than minTextWidth shows only its size.
	minValueWidth, minTextWidth = 15, 20
)

// maxSpelledValue is the longest value, in bytes, of which more than its size is shown.
const maxSpelledValue = 4096

// The ranks of arguments, from the one that says most about a call.
const (
	rankLocation = iota // a path or a URL
	rankWord            // an id, a number or a flag
	rankText
)

var (
	plainName = regexp.MustCompile(`^[\w.-]+$`)
	// location is one line that starts as a path or a URL does.
	location   = regexp.MustCompile(`^(~?/|[A-Za-z]:[/\\]|\w+://).*$`)
	parentStep = regexp.MustCompile(`(^|["/\\])\.\.($|["/\\])`)
	// unit is one character or one escape, which a cut must keep whole.
	unit = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.|.`)
)

// summary is a call in one line.
type summary struct {
	line string
	// partial is set if anything is cut or left out, and hidesParent if that includes a path with ".." in it.
	partial, hidesParent bool
}

type summaryArgument struct {
	wire.Value
	rank int
	// name and value are as they are shown. value is "" if it is too long to be spelled.
	name, value string
	// width is the room that the value is given.
	width int
}

// summarize gives every argument that fits a share of the line, so that no long one
// pushes the others out. The line ends with the number of those that do not fit.
func summarize(server, tool string, arguments []byte) summary {
	var s summary
	s.line = s.fitName(inline(server), maxServerWidth) + " " + s.fitName(inline(tool), maxToolWidth)

	ranked := rankArguments(arguments)
	room := summaryWidth - columns(s.line)
	shown, omitted, spare := selectArguments(ranked, room)
	if len(omitted) > 0 {
		shown, omitted, spare = selectArguments(ranked, room-len(moreSuffix(len(ranked))))
	}
	shareRoom(shown, spare)
	for _, a := range shown {
		s.line += " " + s.fitName(a.name, maxNameWidth) + "=" + s.fitValue(a)
	}
	for _, a := range omitted {
		s.noteHidden(a)
	}
	if len(omitted) > 0 {
		s.line += moreSuffix(len(omitted))
	}
	return s
}

func moreSuffix(count int) string { return fmt.Sprintf(" +%d more", count) }

// rankArguments returns the arguments by rank, and then the shorter first.
func rankArguments(arguments []byte) []summaryArgument {
	var ranked []summaryArgument
	for argument := range wire.Trusted(arguments).Children() {
		a := summaryArgument{Value: argument, name: argument.Key(), rank: rankText}
		if !plainName.MatchString(a.name) {
			a.name = oneLineJSON(argument.RawKey())
		}
		if len(argument.Raw()) <= maxSpelledValue {
			a.value = oneLineJSON(argument.Raw())
			a.rank = rankOf(argument)
		}
		ranked = append(ranked, a)
	}
	slices.SortStableFunc(ranked, func(x, y summaryArgument) int {
		return cmp.Or(x.rank-y.rank, len(x.Raw())-len(y.Raw()))
	})
	return ranked
}

func rankOf(argument wire.Value) int {
	text := string(argument.Raw())
	if argument.IsString() {
		text = argument.Text()
	}
	switch {
	case argument.IsString() && location.MatchString(text):
		return rankLocation
	case !strings.ContainsAny(text, " \n"):
		return rankWord
	}
	return rankText
}

// selectArguments gives each argument its least width, for as long as there is room.
func selectArguments(ranked []summaryArgument, room int) (shown, omitted []summaryArgument, spare int) {
	for _, a := range ranked {
		switch whole := columns(a.value); {
		case a.value != "" && whole <= minValueWidth:
			a.width = whole
		case a.rank == rankText:
			a.width = len(a.size())
		default:
			a.width = minValueWidth
		}
		needed := len(" =") + min(columns(a.name), maxNameWidth) + a.width
		if needed > room {
			omitted = append(omitted, a)
			continue
		}
		room -= needed
		shown = append(shown, a)
	}
	return shown, omitted, room
}

// shareRoom widens ranked arguments: the first rank first, and evenly within a rank.
func shareRoom(ranked []summaryArgument, room int) {
	for i := range ranked {
		a := &ranked[i]
		peers := 1
		for _, later := range ranked[i+1:] {
			if later.rank == a.rank {
				peers++
			}
		}
		extra := min(max(columns(a.value)-a.width, 0), room/peers)
		a.width += extra
		room -= extra
	}
}

func (a summaryArgument) size() string {
	if a.IsString() {
		return fmt.Sprintf("(%d bytes)", len(a.Text()))
	}
	return fmt.Sprintf("(%d bytes)", len(a.Raw()))
}

func (s *summary) noteHidden(a summaryArgument) {
	s.partial = true
	text := string(a.Raw())
	if a.IsString() {
		text = a.Text()
	}
	isDocument := a.IsString() && strings.Contains(text, "\n") && !strings.HasPrefix(text, "/")
	s.hidesParent = s.hidesParent || (!isDocument && parentStep.MatchString(text))
}

func (s *summary) fitName(name string, limit int) string {
	if columns(name) <= limit {
		return name
	}
	s.partial = true
	return cutMiddle(name, limit, limit/2)
}

func (s *summary) fitValue(a summaryArgument) string {
	if a.value != "" && columns(a.value) <= a.width {
		return a.value
	}
	s.noteHidden(a)
	switch {
	case a.rank == rankLocation:
		return cutMiddle(a.value, a.width, a.width/4) // the folder and the file's name say most
	case a.rank == rankText && a.width < minTextWidth:
		return a.size()
	}
	return cutMiddle(a.value, a.width, a.width/2)
}

// cutMiddle shortens a text that is wider than limit, and keeps about startWidth columns of its start.
func cutMiddle(text string, limit, startWidth int) string {
	units := unit.FindAllString(text, -1)
	var start, end string
	for _, next := range units {
		if columns(start+next) > startWidth {
			break
		}
		start += next
	}
	for _, next := range slices.Backward(units) {
		if columns(start+"…"+next+end) > limit {
			break
		}
		end = next + end
	}
	return start + "…" + end
}

// rankedJSON returns the arguments whole and indented, in the order of the summary.
func rankedJSON(arguments []byte) string {
	var members [][]byte
	for _, a := range rankArguments(arguments) {
		members = append(members, slices.Concat(a.RawKey(), []byte(":"), a.Raw()))
	}
	return visible.JSON(slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")))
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
