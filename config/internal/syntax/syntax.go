// Package syntax holds the rules of spelling that the gateway's config shares with the translation of
// clients' files: keys, flags, numbers, variables, commands and headers. It knows nothing of the config's types.
package syntax

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// EnvPrefix starts the names of the variables that override keys.
const EnvPrefix = "MCP_GATEWAY_"

// Messages for mistakes that either kind of file can have.
const (
	NotSingle   = "must be a single value, not a list or a section; put it in quotes if it is text"
	WrongCase   = "unknown key in this letter case; did you mean %q?"
	CommandLine = "is a whole command line; keep the program here, and put each of the other words in args"
)

var (
	// VariableName matches the name of an environment variable.
	VariableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// SensitiveName matches the names of variables, flags and parameters that hold credentials.
	SensitiveName = regexp.MustCompile(`(?i)token|key|secret|passw|passphrase|credential|auth($|[^o]|oriz)|cookie|dsn|(^|[_-])(pat|pass|pwd?|sig)($|[_-])`)
)

// OwnHeaders are set by the gateway for each request.
var OwnHeaders = []string{
	"content-length", "transfer-encoding", "connection", "mcp-session-id", "mcp-method", "mcp-name", "last-event-id",
}

// PublicHeaders never hold a secret.
var PublicHeaders = []string{"accept", "content-type", "user-agent", "host", "origin", "mcp-protocol-version"}

// LooksRandom tells a possible token from a setting such as "production" or "task-list".
func LooksRandom(value string) bool {
	return len(value) >= 16 || (len(value) >= 8 && strings.ContainsAny(value, "0123456789"))
}

// ClosingBrace finds the brace that closes text's first, or -1.
func ClosingBrace(text string) int {
	const maxNesting = 16
	depth := 0
	for i, c := range text {
		switch c {
		case '{':
			depth++
			if depth > maxNesting {
				return -1
			}
		case '}':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

// Choose returns the choice that text spells, in any letter case. A choice of the form ALIAS=MEANING gives MEANING.
func Choose(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if spelling, meaning, isAlias := strings.Cut(choice, "="); strings.EqualFold(strings.TrimSpace(text), spelling) {
			if isAlias {
				return meaning, nil
			}
			return spelling, nil
		}
	}
	choices = slices.DeleteFunc(choices, func(choice string) bool { return strings.Contains(choice, "=") })
	return "", fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
}

// ParseFlag reads a boolean in any of its spellings.
func ParseFlag(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("must be true or false (or yes/no, on/off, 1/0)")
}

var decimal = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?\d*|\.\d+)$`)

// Scale multiplies a decimal number by a unit.
func Scale(number string, unit float64) (int64, bool) {
	value, err := strconv.ParseFloat(strings.ReplaceAll(number, "_", ""), 64)
	value = math.Round(value * unit)
	return int64(value), err == nil && decimal.MatchString(number) && math.Abs(value) < math.MaxInt64/4
}

// ExpandHome replaces a leading ~ with the home directory.
func ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, "~"+string(filepath.Separator)) {
		if home, err := os.UserHomeDir(); err == nil {
			return home + path[1:]
		}
	}
	return path
}

// IsCommandLine tells a program with its arguments from a path that has spaces.
func IsCommandLine(command, dir string) bool {
	isFile := func(path string) bool {
		path = ExpandHome(path)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		info, err := os.Stat(path)
		return err == nil && !info.IsDir()
	}
	words := strings.Fields(command)
	if len(words) < 2 || isFile(command) {
		return false
	}
	return !strings.ContainsAny(words[0], `/\$`) || isFile(words[0]) || (strings.HasPrefix(words[1], "-") && words[1] != "-")
}
