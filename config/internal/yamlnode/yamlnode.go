// Package yamlnode builds and reads YAML nodes, the form that every config file is parsed into.
// It knows nothing of the config's keys.
package yamlnode

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// NewText returns a string.
func NewText(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: line}
}

// NewPlain returns a number or a flag, which is printed without quotes.
func NewPlain(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text, Line: line}
}

// NewList returns a list of strings, which is printed on one line.
func NewList(texts []string, line int) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Line: line}
	for _, text := range texts {
		list.Content = append(list.Content, NewText(text, line))
	}
	return list
}

// NewSection returns an empty mapping.
func NewSection(line int) *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Line: line} }

// IsSection reports whether n is a mapping.
func IsSection(n *yaml.Node) bool { return n != nil && n.Kind == yaml.MappingNode }

// Put adds a key at the end of a section.
func Put(section *yaml.Node, key string, value *yaml.Node) {
	section.Content = append(section.Content, NewText(key, value.Line), value)
}

// Lookup returns the value at a path of keys, or nil.
func Lookup(n *yaml.Node, path ...string) *yaml.Node {
	n = Dealias(n)
	if len(path) == 0 {
		return n
	}
	if IsSection(n) {
		for pair := range slices.Chunk(n.Content, 2) {
			if pair[0].Value == path[0] {
				return Lookup(pair[1], path[1:]...)
			}
		}
	}
	return nil
}

// Remove deletes a key from a section.
func Remove(section *yaml.Node, key string) {
	for i := 0; i < len(section.Content); i += 2 {
		if section.Content[i].Value == key {
			section.Content = slices.Delete(section.Content, i, i+2)
			return
		}
	}
}

// Items returns a list's items, or a single value as a list of one.
func Items(n *yaml.Node) (items []*yaml.Node) {
	n = Dealias(n)
	switch {
	case IsNull(n):
		return nil
	case n.Kind != yaml.SequenceNode:
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		items = append(items, Dealias(item))
	}
	return items
}

// Text returns a single value's text, and "" for anything else.
func Text(n *yaml.Node) string {
	n = Dealias(n)
	if IsNull(n) {
		return ""
	}
	return n.Value
}

// IsNull reports whether a value is absent or null.
func IsNull(n *yaml.Node) bool { return n == nil || (n.Kind == yaml.ScalarNode && n.Tag == "!!null") }

// Dealias returns the node that an alias stands for, or else the node itself.
func Dealias(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
