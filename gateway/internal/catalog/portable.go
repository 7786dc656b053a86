package catalog

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file repairs input schemas for model providers that take only part of JSON Schema.
// The result may admit more than the original did. The upstream still checks its arguments.

// maxHoisted bounds the parts of one schema that are copied, since each may hold the others.
const maxHoisted = 64

var combinators = []string{"allOf", "anyOf", "oneOf"}

// portable returns a tool's definition with its input schema repaired.
func portable(definition []byte) []byte {
	tool := wire.Trusted(definition)
	root := tool.Get("inputSchema")
	renameDefinitions(root)
	hoistReferenced(root)
	flatten(root)
	simplify(root, root, false)
	root.Object("properties")
	return tool.Raw()
}

func renameDefinitions(root wire.Value) {
	schemas := slices.Collect(subschemas(root))
	for _, schema := range schemas {
		if !all(schema.Get("definitions"), func(d wire.Value) bool { return !schema.Get("$defs").Get(d.Key()).Exists() }) {
			return // one name for two things
		}
	}
	// The inner ones first, since moving one copies what it holds.
	for _, schema := range slices.Backward(schemas) {
		if steps := strings.Split(schema.Get("$ref").Text(), "/"); steps[0] == "#" {
			for i := 1; i < len(steps); i++ {
				if steps[i] == "definitions" {
					steps[i] = "$defs"
				}
				if steps[i] == "$defs" || steps[i] == "properties" || steps[i] == "patternProperties" {
					i++ // a name, whatever it looks like
				}
			}
			schema.Get("$ref").ReplaceText(strings.Join(steps, "/"))
		}
		for d := range schema.Get("definitions").Children() {
			schema.Object("$defs").Set(d.Key(), d.Copy())
		}
		schema.Delete("definitions")
	}
}

// hoistReferenced copies into $defs what is referred to inside a combinator, which may not be there for long.
func hoistReferenced(root wire.Value) {
	names := map[string]string{}
	for again := true; again; {
		again = false
		for _, schema := range slices.Collect(subschemas(root)) {
			ref := schema.Get("$ref")
			pointer := ref.Text()
			target := resolve(root, ref)
			if !target.IsObject() ||
				!slices.ContainsFunc(combinators, func(c string) bool { return strings.Contains(pointer, "/"+c+"/") }) {
				continue
			}
			for n := len(names); names[pointer] == "" && len(names) < maxHoisted; n++ {
				if name := "shared" + strconv.Itoa(n); !root.Get("$defs").Get(name).Exists() {
					root.Object("$defs").Set(name, target.Copy())
					names[pointer] = name
					again = true
				}
			}
			if names[pointer] != "" {
				ref.ReplaceText("#/$defs/" + names[pointer])
			}
		}
	}
}

// flatten gives the root the properties of all its branches, and requires what every way through them does.
func flatten(root wire.Value) {
	variants := map[string][][]byte{}
	seen := map[wire.Value]bool{}
	var order []string
	var gather func(schema wire.Value) []string
	gather = func(schema wire.Value) (required []string) {
		if !schema.IsObject() || seen[schema] || len(seen) > 1000 {
			return nil
		}
		seen[schema] = true
		for p := range schema.Get("properties").Children() {
			name := p.Key()
			if variants[name] == nil {
				order = append(order, name)
			}
			if !slices.ContainsFunc(variants[name], func(other []byte) bool { return bytes.Equal(other, p.Raw()) }) {
				variants[name] = append(variants[name], p.Copy())
			}
		}
		for name := range schema.Get("required").Children() {
			required = append(required, name.Text())
		}
		required = append(required, gather(resolve(root, schema.Get("$ref")))...)
		for branch := range schema.Get("allOf").Children() {
			required = append(required, gather(branch)...)
		}
		for _, union := range combinators[1:] {
			var common []string
			for i, branch := range slices.Collect(schema.Get(union).Children()) {
				own := gather(branch)
				if i == 0 {
					common = own
				} else {
					common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(own, name) })
				}
			}
			required = append(required, common...)
		}
		return required
	}
	required := gather(root)
	if !root.Delete("$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum") {
		return
	}
	for _, name := range order {
		if own := root.Get("properties").Get(name); !own.Exists() && len(variants[name]) == 1 {
			root.Object("properties").Set(name, variants[name][0])
		} else if !own.Exists() {
			root.Object("properties").Set(name,
				slices.Concat([]byte(`{"anyOf":[`), bytes.Join(variants[name], []byte(",")), []byte("]}")))
		}
	}
	if required != nil {
		root.Set("required", wire.Encode(slices.Compact(slices.Sorted(slices.Values(required)))))
	}
}

// simplify repairs a schema and all within it. Under not and if, a looser part would make a stricter whole.
func simplify(schema, root wire.Value, testing bool) {
	if !schema.IsObject() {
		return
	}
	for keyword, sub := range childSchemas(schema) {
		simplify(sub, root, testing || keyword == "not" || keyword == "if")
	}
	for _, union := range combinators[1:] {
		collapse(schema, root, union)
	}
	if types := slices.Collect(schema.Get("type").Children()); len(types) == 2 &&
		(types[0].Is("null") != types[1].Is("null")) {
		schema.Set("type", slices.DeleteFunc(types, oneOf("null"))[0].Copy())
		schema.Set("nullable", []byte("true"))
	}
	if lacksItems(schema) {
		schema.Set("items", []byte("{}"))
	}
	if properties := schema.Get("properties"); !testing && (properties.Exists() || schema.Get("type").Is("object")) {
		required := schema.Get("required")
		if required.DeleteFunc(func(name wire.Value) bool { return !properties.Get(name.Text()).Exists() }) &&
			required.Len() == 0 {
			schema.Delete("required")
		}
	}
}

func lacksItems(schema wire.Value) bool {
	declared := schema.Get("type")
	return !schema.Get("items").Exists() &&
		(declared.Is("array") || !all(declared, func(t wire.Value) bool { return !t.Is("array") }))
}

// collapse replaces a union of constants, or of null and one thing.
func collapse(schema, root wire.Value, union string) {
	branches := slices.Collect(schema.Get(union).Children())
	others := slices.DeleteFunc(slices.Clone(branches),
		func(b wire.Value) bool { return b.Get("type").Is("null") || b.Get("const").IsNull() })
	var merged wire.Value
	switch {
	case len(others) == 0:
		return
	case !slices.ContainsFunc(others,
		func(b wire.Value) bool { return !b.Get("const").Exists() && !b.Get("enum").IsArray() }):
		merged = enumOf(others)
	case len(others) == 1 && others[0].IsObject():
		merged = wire.Trusted(others[0].Copy())
	default:
		return
	}
	schema.Delete(union)
	for member := range merged.Children() {
		if own := schema.Get(member.Key()); !own.Exists() || member.Key() == "type" {
			schema.Set(member.Key(), member.Raw())
		} else if member.Key() == "properties" {
			for p := range member.Children() {
				own.Set(p.Key(), p.Raw())
			}
		}
	}
	if len(others) == len(branches) {
		return
	}
	// Validators refuse nullable where there is no type.
	if declared := resolve(root, schema.Get("$ref")).Get("type"); declared.IsString() && !schema.Get("type").Exists() {
		schema.Set("type", declared.Copy())
	}
	if schema.Get("type").Exists() {
		schema.Set("nullable", []byte("true"))
	}
}

func enumOf(branches []wire.Value) wire.Value {
	merged := wire.Trusted([]byte("{}"))
	types := map[string]bool{}
	seen := map[string]bool{}
	var values [][]byte
	for _, branch := range branches {
		for _, value := range append(slices.Collect(branch.Get("enum").Children()), branch.Get("const")) {
			if value.Exists() && !seen[string(value.Raw())] {
				values = append(values, value.Copy())
				seen[string(value.Raw())] = true
				types[typeOf(value)] = true
			}
		}
	}
	if types["number"] {
		delete(types, "integer")
	}
	for name := range types {
		if len(types) == 1 && name != "" {
			merged.Set("type", wire.String(name))
		}
	}
	merged.Set("enum", slices.Concat([]byte("["), bytes.Join(values, []byte(",")), []byte("]")))
	return merged
}

func typeOf(value wire.Value) string {
	switch {
	case value.IsString():
		return "string"
	case value.IsBool():
		return "boolean"
	case !value.IsNumber():
		return ""
	case bytes.ContainsAny(value.Raw(), ".eE"):
		return "number"
	}
	return "integer"
}

// HasBareArray reports whether a tool's input has an array with no items, which some clients refuse.
func HasBareArray(tool wire.Value) bool {
	return slices.ContainsFunc(slices.Collect(subschemas(tool.Get("inputSchema"))), lacksItems)
}
