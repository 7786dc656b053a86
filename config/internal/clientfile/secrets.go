package clientfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/config/internal/syntax"
	"github.com/mcpgateway/mcp-gateway/config/internal/yamlnode"
)

// This file finds literal secrets in imported values. It errs towards hiding:
// a needless variable costs a minute, and a printed key cannot be taken back.

var (
	reference = regexp.MustCompile(`\$\$|\$\{(?:[^{}]|\{[^{}]*\})*\}`)

	scheme     = regexp.MustCompile(`(?i)^\s*(?:bearer|basic|token|apikey|api-key)\s+`)
	assignment = regexp.MustCompile(`(?s)^(-{0,2}[\w.-]+)(?:=|:\s*)(.*)$`)
	// In each of these, the first group names the value and the second is the value.
	afterScheme = regexp.MustCompile(`\b([Bb]earer|Basic) +([^\s"',;]+)`)
	afterName   = regexp.MustCompile(`([\w.-]+)\\?["']?\s*[=:]\s*("[^"]*"|'[^']*'|[^\s"'&;,{\[]+)`)
	afterFlag   = regexp.MustCompile(`(?:^|\s)(--?[\w-]+) +("[^"]*"|'[^']*'|[^\s-]\S*)`)
	inQuery     = regexp.MustCompile(`[?&#]([\w.-]+)=([^&#\s"']+)`)

	userInfo = regexp.MustCompile(`://(?:[^/\s:@]*:(\S+)|([^/\s:@]+))@`)
	// asCurl matches the NAME:PASSWORD of -u or --user, and inBase64 a key with the slashes that word stops at.
	asCurl   = regexp.MustCompile(`(?:^|\s)(?:-u|--user)[ =]+["']?([^\s:]*):([^\s"'/\\][^\s"']*)`)
	inBase64 = regexp.MustCompile(`^[A-Za-z0-9+][A-Za-z0-9+/]{23,}={0,2}$`)
	capital  = regexp.MustCompile(`[A-Z]`)
	webURL   = regexp.MustCompile(`\w://[^\s"']+`)
	word     = regexp.MustCompile(`[\w.+-]{12,}=*`)
	longRun  = regexp.MustCompile(`[A-Za-z0-9]{16,}`)
	// knownToken matches UUIDs, and the prefixes that providers give their keys.
	knownToken = regexp.MustCompile(`^(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ|hf_|ntn_|sbp_|tvly-)|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`)
	// harmlessName matches names that mention a credential and do not hold one.
	harmlessName = regexp.MustCompile(`(?i)[_-](?:file|path|dir|mode|type|method)$|^--?no-|(?:max|num)[_-]?\w*tokens$|key(?:word|board|space)`)
)

// masked stands in for each byte of a ${...} while secrets are sought.
const masked = "\x01"

// span is a secret's place in a value.
type span struct {
	start, end int
	name       string
}

type hider struct {
	server, file string
	taken        map[string]bool
	notes        []string
}

// hideSecrets replaces the secrets of the imported servers with variables, and returns a note for each.
func hideSecrets(servers *yaml.Node, kept map[string]keptEntry) []string {
	h := &hider{taken: map[string]bool{}}
	for _, used := range regexp.MustCompile(`\$\{(\w+)`).FindAllStringSubmatch(canonical(servers), -1) {
		h.taken[used[1]] = true
	}
	for pair := range slices.Chunk(servers.Content, 2) {
		h.server = pair[0].Value
		h.file = kept[pair[0].Value].file
		h.entry(pair[1])
	}
	return h.notes
}

func (h *hider) entry(entry *yaml.Node) {
	for _, section := range []string{"env", "headers"} {
		for pair := range slices.Chunk(cmp.Or(yamlnode.Lookup(entry, section), yamlnode.NewSection(0)).Content, 2) {
			name := pair[0].Value
			value := pair[1]
			// A header of the server's own invention is more often a credential than not.
			opaque := section == "headers" && syntax.LooksRandom(value.Value) &&
				!strings.ContainsAny(value.Value, " ,") && !slices.Contains(syntax.PublicHeaders, strings.ToLower(name))
			h.hide(value, section+"."+name, name, opaque || holdsSecret(name, value.Value))
		}
	}
	flag := ""
	for i, arg := range yamlnode.Items(yamlnode.Lookup(entry, "args")) {
		text := arg.Value
		h.hide(arg, "args."+strconv.Itoa(i), flag, holdsSecret(flag, text) && !strings.HasPrefix(text, "--"))
		if strings.HasPrefix(text, "-") && !strings.ContainsAny(text, "= ") {
			flag = text
		} else {
			flag = ""
		}
	}
	h.hide(yamlnode.Lookup(entry, "url"), "url", "", false)
	h.hide(yamlnode.Lookup(entry, "oauth", "token_url"), "oauth.token_url", "", false)
	h.hide(yamlnode.Lookup(entry, "oauth", "client_secret"), "oauth.client_secret", "client_secret", true)
	if key := yamlnode.Lookup(entry, "oauth", "private_key"); strings.Contains(yamlnode.Text(key), "-----BEGIN") {
		h.hide(key, "oauth.private_key", "private_key", true)
	}
	for _, header := range yamlnode.Items(yamlnode.Lookup(entry, "identity_header")) {
		name := yamlnode.Text(yamlnode.Lookup(header, "name"))
		value := yamlnode.Lookup(header, "value")
		h.hide(value, "identity_header.value", name, holdsSecret(name, yamlnode.Text(value)))
	}
}

func holdsSecret(name, value string) bool {
	isFlag := strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
	return syntax.SensitiveName.MatchString(name) && !harmlessName.MatchString(name) && !isFlag
}

// hide replaces a value, or else the secrets inside it.
func (h *hider) hide(n *yaml.Node, key, name string, whole bool) {
	if n == nil {
		return
	}
	text := reference.ReplaceAllStringFunc(n.Value, func(ref string) string {
		variable, fallback, _ := strings.Cut(strings.TrimSuffix(ref[2:], "}"), ":-")
		secret := whole || holdsSecret(variable, fallback) || len(secretsIn(mask(fallback), "")) > 0
		if fallback == "" || !secret {
			return ref
		}
		h.notes = append(h.notes,
			fmt.Sprintf("set %s: its default in %s of %s (%s:%d) may be a secret, and is left out",
				variable, key, h.server, h.file, n.Line))
		return "${" + variable + "}"
	})
	plain := mask(text)
	spans := []span{{len(scheme.FindString(plain)), len(plain), name}}
	if !whole {
		spans = secretsIn(plain, name)
	}
	var out strings.Builder
	done := 0
	for _, s := range merge(spans) {
		for _, piece := range literalPieces(plain, s) {
			variable := h.variable(piece.name)
			part := "the value"
			if piece.end-piece.start < len(text) {
				part = "the part that it replaces"
			}
			h.notes = append(h.notes,
				fmt.Sprintf("set %s to %s in %s of %s (%s:%d)", variable, part, key, h.server, h.file, n.Line))
			out.WriteString(text[done:piece.start] + "${" + variable + "}")
			done = piece.end
		}
	}
	n.Value = out.String() + text[done:]
}

func mask(text string) string {
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		if ref == "$$" {
			return ref
		}
		return strings.Repeat(masked, len(ref))
	})
}

// secretsIn finds secrets by what stands before them, and by their look. name is the value's own, if it has one.
func secretsIn(text, name string) (spans []span) {
	add := func(start, end int, name string) {
		if end-start >= 2 && strings.ContainsAny(text[start:start+1], `"'`) && text[end-1] == text[start] {
			start, end = start+1, end-1
		}
		spans = append(spans, span{start + len(scheme.FindString(text[start:end])), end, name})
	}
	if m := assignment.FindStringSubmatchIndex(text); m != nil && holdsSecret(text[m[2]:m[3]], text[m[4]:]) {
		add(m[4], m[5], text[m[2]:m[3]])
	}
	for _, pattern := range []*regexp.Regexp{afterScheme, afterName, afterFlag, inQuery} {
		// One value can hold another name, as in --env=TOKEN=x, so the search goes on from inside it.
		from := 0
		for {
			m := pattern.FindStringSubmatchIndex(text[from:])
			if m == nil {
				break
			}
			label := text[from+m[2] : from+m[3]]
			value := text[from+m[4] : from+m[5]]
			isHost := strings.HasSuffix(text[:from+m[2]], "//") || strings.HasSuffix(text[:from+m[2]], "@")
			switch {
			case pattern == afterScheme:
				add(from+m[4], from+m[5], "token")
			case isHost, scheme.MatchString(value + " "):
			case holdsSecret(label, value), pattern == inQuery && len(value) >= 16:
				add(from+m[4], from+m[5], label)
			}
			from += m[4]
		}
	}
	for _, m := range userInfo.FindAllStringSubmatchIndex(text, -1) {
		if m[2] >= 0 {
			add(m[2], m[3], "password")
		} else if syntax.LooksRandom(text[m[4]:m[5]]) {
			add(m[4], m[5], "token")
		}
	}
	for _, m := range asCurl.FindAllStringSubmatchIndex(name+" "+text, -1) {
		// docker's -u takes USER:GROUP.
		if shift := len(name) + 1; m[2] >= shift {
			user := text[m[2]-shift : m[3]-shift]
			rest := text[m[4]-shift : m[5]-shift]
			if user != rest && strings.Trim(rest, "0123456789") != "" {
				add(m[4]-shift, m[5]-shift, "password")
			}
		}
	}
	// Two in five of its characters are capitals, and few of a path's.
	if inBase64.MatchString(text) && 4*len(capital.FindAllString(text, -1)) > len(text) {
		add(0, len(text), cmp.Or(name, "token"))
	}
	urls := webURL.FindAllStringIndex(text, -1)
	for _, m := range word.FindAllStringIndex(text, -1) {
		before := text[:m[0]]
		inURL := slices.ContainsFunc(urls, func(u []int) bool { return u[0] < m[0] && m[0] < u[1] })
		inPath := !inURL && strings.ContainsAny(text[max(0, m[0]-1):m[0]], `/\`)
		isName := strings.HasSuffix(before, "://") || strings.HasSuffix(before, "@") ||
			strings.HasSuffix(before, "sha256:") || text[m[0]] == '-'
		if !inPath && !isName && looksLikeToken(text[m[0]:m[1]]) {
			add(m[0], m[1], cmp.Or(name, "token"))
		}
	}
	return spans
}

func looksLikeToken(word string) bool {
	return knownToken.MatchString(word) || slices.ContainsFunc(longRun.FindAllString(word, -1), func(run string) bool {
		return strings.ContainsAny(run, "0123456789") || (len(run) >= 24 && run != strings.ToLower(run))
	})
}

func merge(spans []span) (merged []span) {
	slices.SortStableFunc(spans, func(a, b span) int { return a.start - b.start })
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// literalPieces returns what a span holds besides variables and the punctuation between them.
func literalPieces(text string, s span) (pieces []span) {
	all := strings.Split(text[s.start:s.end], masked)
	for _, piece := range all {
		if strings.TrimSpace(piece) != "" && (len(all) == 1 || strings.Trim(piece, " :/.,;=_-") != "") {
			pieces = append(pieces, span{s.start, s.start + len(piece), s.name})
		}
		s.start += len(piece) + len(masked)
	}
	return pieces
}

// variable returns a name that nothing else in the config uses.
func (h *hider) variable(name string) string {
	base := variableFor(name)
	if !strings.HasPrefix(base, variableFor(h.server)+"_") {
		base = variableFor(h.server, name)
	}
	base = secretName(strings.Replace(base, syntax.EnvPrefix, "UPSTREAM_", 1))
	variable := base
	for n := 2; h.taken[variable]; n++ {
		variable = fmt.Sprintf("%s_%d", base, n)
	}
	h.taken[variable] = true
	return variable
}
