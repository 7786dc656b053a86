package config

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

func textNode(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: line}
}

// plainNode is a number or a flag, which is printed without quotes.
func plainNode(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text, Line: line}
}

func listNode(texts []string, line int) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Line: line}
	for _, text := range texts {
		list.Content = append(list.Content, textNode(text, line))
	}
	return list
}

func sectionNode(line int) *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Line: line} }

func isSection(n *yaml.Node) bool { return n != nil && n.Kind == yaml.MappingNode }

func put(section *yaml.Node, key string, value *yaml.Node) {
	section.Content = append(section.Content, textNode(key, value.Line), value)
}

// lookup returns the value at a path of keys, or nil.
func lookup(n *yaml.Node, path ...string) *yaml.Node {
	if n = dealias(n); len(path) == 0 {
		return n
	}
	if isSection(n) {
		for pair := range slices.Chunk(n.Content, 2) {
			if pair[0].Value == path[0] {
				return lookup(pair[1], path[1:]...)
			}
		}
	}
	return nil
}

func remove(section *yaml.Node, key string) {
	for i := 0; i < len(section.Content); i += 2 {
		if section.Content[i].Value == key {
			section.Content = slices.Delete(section.Content, i, i+2)
			return
		}
	}
}

// itemsOf returns a list's items, or a single value as a list of one.
func itemsOf(n *yaml.Node) (items []*yaml.Node) {
	switch n = dealias(n); {
	case isNull(n):
		return nil
	case n.Kind != yaml.SequenceNode:
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		items = append(items, dealias(item))
	}
	return items
}

// textOf returns a single value's text, and "" for anything else.
func textOf(n *yaml.Node) string {
	if n = dealias(n); isNull(n) {
		return ""
	}
	return n.Value
}
