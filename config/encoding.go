package config

import (
	"bytes"
	"fmt"
	"regexp"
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
	text, err := readFile(r.name)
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
	case !utf8.Valid(text):
		saved = charmap.Windows1252
		line := 1 + bytes.Count(text[:bytes.IndexRune(text, utf8.RuneError)], []byte("\n"))
		r.warnings = append(r.warnings, remark{line, fmt.Sprintf("%s:%d: this line is not UTF-8, so the file is read as Windows-1252; save it as UTF-8", r.name, line)})
	}
	if saved != nil {
		if text, err = saved.NewDecoder().Bytes(text); err != nil {
			return nil, fmt.Errorf("%s: %w; save it as UTF-8", r.name, err)
		}
	}
	text = bytes.ReplaceAll(bytes.TrimLeft(text, "\uFEFF"), []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}
