package config

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// pasted is what comes along from a web page, a chat or a word processor, and breaks a file for no visible reason.
var pasted = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^ *```"), "this line is a Markdown fence; remove it, and the one at the end"},
	{regexp.MustCompile(`(?m)^[^#\n]*` + invisible.String()), "this line " + hasInvisible},
	{regexp.MustCompile(`(?m)(?:^|[:=\[{,]) *[“”]`), "this line has curly quotes; type them again as straight ones"},
}

var (
	invisible  = regexp.MustCompile("[\u00A0\u202F\u200B\uFEFF]")
	curlyQuote = regexp.MustCompile(`[“”]`)
)

const hasInvisible = "has a non-breaking or zero-width space, as pasted text often does; type it again"

// pasteError explains a file that does not parse by something that was pasted into it, or returns nil.
func pasteError(path string, text []byte) error {
	for _, p := range pasted {
		if found := p.pattern.FindIndex(text); found != nil {
			return fmt.Errorf("%s:%d: %s", path, 1+bytes.Count(text[:found[0]], []byte("\n")), p.cause)
		}
	}
	return nil
}

// read returns the config's text as UTF-8 with \n line ends, however it was saved.
func (r *reader) read() ([]byte, error) {
	raw, err := readBytes(r.name)
	if err != nil {
		return nil, err
	}
	text, err := applyBOM(raw)
	if err != nil {
		return nil, err
	}
	var saved encoding.Encoding
	switch {
	// A config starts with an ASCII character, so a zero beside it is UTF-16 with no mark.
	case len(text) > 1 && text[0] != 0 && text[1] == 0:
		saved = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(text) > 1 && text[0] == 0 && text[1] != 0:
		saved = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case utf8.Valid(text):
	case !hasUTF8(raw):
		saved = charmap.Windows1252
		const format = "%s:%d: this line is not UTF-8, so the file is read as Windows-1252; save it as UTF-8"
		line := firstInvalidLine(text)
		r.warnings = append(r.warnings, remark{line, fmt.Sprintf(format, r.name, line)})
	case r.bestEffort:
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	default:
		// Read as Windows-1252, every name with an accent would change, and a rule on such a name would be void.
		return nil, fmt.Errorf("%s:%d: this line has a byte that is not UTF-8, in a file that is UTF-8 elsewhere; "+
			"type the line again, and save the file as UTF-8", r.name, firstInvalidLine(text))
	}
	if saved != nil {
		text, err = saved.NewDecoder().Bytes(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; save it as UTF-8", r.name, err)
		}
	}
	return unixLineEnds(bytes.TrimLeft(text, "\uFEFF")), nil
}

func unixLineEnds(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

// utf8ByChance matches the Windows-1252 text whose bytes are also a UTF-8 character: the end of „Gruß“ or « café ».
var utf8ByChance = regexp.MustCompile("^[ßÄÉÖÜà-ï][\u00A0’“”«»…®]+$")

// hasUTF8 reports whether any character beyond ASCII, a byte-order mark included, was saved as UTF-8.
func hasUTF8(raw []byte) bool {
	for _, c := range string(bytes.ToValidUTF8(raw, []byte(" "))) {
		if c < utf8.RuneSelf {
			continue
		}
		asWindows, _ := charmap.Windows1252.NewDecoder().String(string(c))
		if !utf8ByChance.MatchString(asWindows) {
			return true
		}
	}
	return false
}

// firstInvalidLine returns the number of the first line that is not UTF-8, or 0.
func firstInvalidLine(text []byte) int {
	lines := bytes.Split(unixLineEnds(text), []byte("\n"))
	return 1 + slices.IndexFunc(lines, func(line []byte) bool { return !utf8.Valid(line) })
}
