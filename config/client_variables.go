package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	bareVariable = regexp.MustCompile(`^[A-Za-z_]\w*`)
	endsInWord   = regexp.MustCompile(`[A-Za-z0-9$]$`)
	notInName    = regexp.MustCompile(`[^A-Z0-9]+`)
)

// escape makes text stand for itself in a config.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// variableFor makes the name of a variable out of words.
func variableFor(words ...string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToUpper(strings.Join(words, "_")), "_"), "_")
	if !variableName.MatchString(name) {
		return "MCP_" + name
	}
	return name
}

// variables rewrites text so that the gateway expands what the client would, and nothing else.
func (f *clientFile) variables(text string, at keyPath) string {
	if f.dialect == codex {
		return escape(text)
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		if out.WriteString(before); !found {
			return out.String()
		}
		rewritten, length := "$$", 0
		if end := closingBrace(rest); strings.HasPrefix(rest, "{") && end > 0 {
			if reference, ok := f.braced(rest[1:end], at); ok {
				rewritten, length = reference, end+1
			}
		} else if name := bareVariable.FindString(rest); name != "" && f.dialect == gemini {
			// Gemini CLI leaves an unset one as it is. That suits pa$word, but $TOKEN must never be sent.
			if _, set := os.LookupEnv(name); set || (name == strings.ToUpper(name) && !endsInWord.MatchString(out.String())) {
				rewritten, length = "${"+name+"}", len(name)
			}
		}
		out.WriteString(rewritten)
		text = rest[length:]
	}
}

// braced rewrites what stands between ${ and }. It returns false if that is plain text to the client.
func (f *clientFile) braced(body string, at keyPath) (string, bool) {
	switch body {
	case "workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "CLAUDE_PROJECT_DIR:-.":
		if f.personal {
			// The home directory would be a guess, and would hand a server far too much.
			return f.standIn(body, "WORKSPACE_FOLDER", "", at), true
		}
		return escape(f.project), true
	case "workspaceFolderBasename":
		return escape(filepath.Base(f.project)), true
	case "/":
		return "${/}", true
	}
	name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(body, "env:"), ":-")
	switch kind, id, _ := strings.Cut(body, ":"); {
	case variableName.MatchString(name) && hasFallback:
		return "${" + name + ":-" + f.variables(fallback, at) + "}", true
	case variableName.MatchString(name):
		return "${" + name + "}", true
	case kind == "input":
		return f.input(id, at), true
	case slices.Contains([]string{"config", "command", "workspaceFolder"}, kind):
		return f.standIn(body, variableFor(body), "", at), true
	}
	return "", false
}

// input replaces one of VS Code's prompts.
func (f *clientFile) input(id string, at keyPath) string {
	var declared *yaml.Node
	for _, input := range itemsOf(cmp.Or(lookup(f.root, "inputs"), lookup(f.root, "mcp", "inputs"))) {
		if textOf(lookup(input, "id")) == id {
			declared = input
		}
	}
	name := variableFor("input", id)
	if isPassword, _ := parseFlag(textOf(lookup(declared, "password"))); isPassword {
		name = secretName(name)
	}
	return f.standIn("input:"+id, name, textOf(lookup(declared, "default")), at)
}

// secretName makes a variable's name one whose value Load keeps out of logs.
func secretName(name string) string {
	if sensitiveName.MatchString(name) {
		return name
	}
	return name + "_SECRET"
}

// standIn returns a variable in place of something that only the client knows.
func (f *clientFile) standIn(body, name, fallback string, at keyPath) string {
	f.warn(at, fmt.Sprintf("only the client knows ${%s}, so the variable %s takes its place", body, name))
	if fallback != "" && !strings.ContainsAny(fallback, "{}") {
		name += ":-" + escape(fallback)
	}
	return "${" + name + "}"
}
