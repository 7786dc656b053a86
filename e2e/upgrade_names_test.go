//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// This file holds the Go names, commands, flags and config keys to the release's.

// facts describe an interface, one statement each. Both versions are described in the same way, and every fact of the
// release has to be a fact of the current build. So an addition passes, and a removal or a change fails.
type facts []string

func (f *facts) add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// addValues adds each leaf of a decoded document. A list's items go by their names, if any, and not by their places.
func (f *facts) addValues(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		f.add("%s is a map", path)
		for key, member := range value {
			f.addValues(path+"."+key, member)
		}
	case []any:
		f.add("%s is a list", path)
		for _, item := range value {
			f.addValues(path+"["+mcptest.TextAt(mcptest.JSON(item), "name")+"]", item)
		}
	default:
		f.add("%s = %s", path, mcptest.JSON(value))
	}
}

func expectKept(t *testing.T, before, after facts) {
	t.Helper()
	if len(before) == 0 {
		t.Fatal("there is nothing to compare")
	}
	before = slices.Compact(slices.Sorted(slices.Values(before)))
	after = slices.Sorted(slices.Values(after))
	var lost []string
	for _, fact := range before {
		if _, kept := slices.BinarySearch(after, fact); !kept {
			lost = append(lost, fact)
		}
	}
	if lost != nil {
		t.Errorf("%d of %d facts no longer hold:\n%s", len(lost), len(before), strings.Join(lost, "\n"))
	}
}

func TestUpgradeKeepsExportedGoNames(t *testing.T) {
	t.Parallel()
	release, current := releaseVersion(), currentVersion()
	const libraries = `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`
	packages := strings.Fields(output(t, release.command(t.Context(), "go", "list", "-find", "-f", libraries, "./...")))
	packages = slices.DeleteFunc(packages, func(pkg string) bool { return strings.Contains(pkg+"/", "/internal/") })
	if len(packages) == 0 {
		t.Fatal("the release has no public package")
	}
	for _, pkg := range packages {
		t.Run(path.Base(pkg), func(t *testing.T) {
			exported := filepath.Join(t.TempDir(), "exported")
			output(t, release.command(t.Context(), "apidiff", "-w", exported, pkg))
			// apidiff exits with 0 whatever it finds.
			changes := output(t, current.command(t.Context(), "apidiff", "-incompatible", exported, pkg))
			if changes != "" {
				t.Errorf("%s has incompatible changes:\n%s", pkg, changes)
			}
		})
	}
}

func TestUpgradeKeepsCommandsAndFlags(t *testing.T) {
	t.Parallel()
	expectKept(t, commandFacts(t, releaseVersion()), commandFacts(t, currentVersion()))
}

var (
	helpCommands = regexp.MustCompile(`(?m)^[A-Z][\w ]*Commands:\n((?:  .*\n)+)`)
	helpUsage    = regexp.MustCompile(`(?m)^Usage:\n  (.*)`)
	helpArgument = regexp.MustCompile(` (\[?)[A-Z]+\]?(\.\.\.)?`)
	helpFlag     = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  .*?( \(default [^)]*\))?$`)
)

// commandFacts reads the help of a command and of every command below it.
func commandFacts(t *testing.T, v version, words ...string) (all facts) {
	help := output(t, exec.CommandContext(t.Context(), v.binary, append(slices.Clone(words), "--help")...))
	command := strings.TrimSpace("gateway " + strings.Join(words, " "))
	required := 0
	for i, argument := range helpArgument.FindAllStringSubmatch(helpUsage.FindString(help), -1) {
		all.add("%s takes argument %d", command, i+1)
		if argument[2] != "" {
			all.add("%s takes argument %d many times", command, i+1)
		}
		if argument[1] == "" {
			required++
		}
	}
	all.add("%s needs %d arguments", command, required)
	for _, flag := range helpFlag.FindAllStringSubmatch(help, -1) {
		short, long, value, byDefault := flag[1], flag[2], flag[3], flag[4]
		if value != "" {
			value = " VALUE"
		}
		all.add("%s takes %s%s%s", command, long, value, byDefault)
		if short != "" {
			all.add("%s takes %s for %s", command, short, long)
		}
	}
	for _, section := range helpCommands.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(section[1]) {
			all = append(all, commandFacts(t, v, append(slices.Clone(words), strings.Fields(line)[0])...)...)
		}
	}
	return all
}

func TestUpgradeKeepsConfigKeys(t *testing.T) {
	t.Parallel()
	describe := func(v version) facts {
		return schemaFacts(t, "config", output(t, exec.CommandContext(t.Context(), v.binary, "schema")))
	}
	// The default of buffered_bytes follows the memory limit, so a schema cannot state it.
	before := describe(releaseVersion())
	for i, fact := range before {
		if strings.HasPrefix(fact, "config.limits.buffered_bytes ") {
			before[i] = strings.Replace(fact, `default="512MiB" `, "", 1)
		}
	}
	expectKept(t, before, describe(currentVersion()))
}

// schemaFacts describes each key of a JSON Schema by its path, so that definitions can be renamed or moved.
func schemaFacts(t *testing.T, name, text string) facts {
	w := schemaWalker{t: t, document: text, definitions: map[string]any{}, constraints: map[string][]string{}}
	var root any
	must(0, json.Unmarshal([]byte(text), &root))(t)
	w.walk(name, root)
	for path, constraints := range w.constraints {
		w.facts.add("%s has the default and limits %v", path, slices.Compact(slices.Sorted(slices.Values(constraints))))
	}
	return w.facts
}

type schemaWalker struct {
	t        *testing.T
	document string
	// definitions are by their $ref.
	definitions map[string]any
	// constraints are by path. A key's make one fact together, since a further constraint is not a harmless addition.
	constraints map[string][]string
	facts       facts
}

func (w *schemaWalker) walk(path string, node any) {
	schema, isObject := node.(map[string]any)
	if !isObject {
		if node == true {
			w.walk(path, map[string]any{})
		}
		return
	}
	constraints := w.constraints[path]
	for _, keyword := range []string{"default", "const", "required", "minimum", "maximum", "exclusiveMinimum",
		"exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"} {
		if value, has := schema[keyword]; has {
			constraints = append(constraints, keyword+"="+mcptest.JSON(value))
		}
	}
	w.constraints[path] = constraints

	for _, kind := range listOf(schema["type"]) {
		w.facts.add("%s takes the type %s", path, kind)
		if kind == "object" && schema["additionalProperties"] == nil {
			w.walk(path+".*", true)
		}
	}
	for _, value := range listOf(schema["enum"]) {
		w.facts.add("%s takes the value %s", path, mcptest.JSON(value))
	}
	// An enum's aliases are only in its pattern, which gains an alternative with each new value.
	pattern, _ := schema["pattern"].(string)
	for part := range strings.FieldsFuncSeq(pattern, func(r rune) bool { return strings.ContainsRune("(|)", r) }) {
		w.facts.add("%s has a pattern with %s", path, part)
	}

	if ref, isRef := schema["$ref"].(string); isRef {
		w.walk(path, w.definition(ref))
	}
	for _, branch := range slices.Concat(listOf(schema["allOf"]), listOf(schema["anyOf"]), listOf(schema["oneOf"])) {
		w.walk(path, branch)
	}
	for _, keyword := range []string{"properties", "patternProperties"} {
		properties, _ := schema[keyword].(map[string]any)
		for key, property := range properties {
			w.walk(path+"."+key, property)
		}
	}
	w.walk(path+".*", schema["additionalProperties"])
	w.walk(path+"[]", schema["items"])
}

func (w *schemaWalker) definition(ref string) any {
	if w.definitions[ref] == nil {
		var definition any
		err := json.Unmarshal([]byte(mcptest.At(w.document, strings.Split(ref, "/")[1:]...)), &definition)
		if err != nil {
			w.t.Fatalf("the schema has no %s", ref)
		}
		w.definitions[ref] = definition
	}
	return w.definitions[ref]
}

// listOf reads a keyword that may be absent, one value or a list.
func listOf(value any) []any {
	if list, isList := value.([]any); isList || value == nil {
		return list
	}
	return []any{value}
}
