package auth

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// This file undoes the spellings by which one resource could pass a rule as another.

var (
	percentEscape = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	dotSegment    = regexp.MustCompile(`(^|[/:])\.\.?($|[/?#;])`)
	extraSlashes  = regexp.MustCompile(`/{2,}`)
	localFile     = regexp.MustCompile(`^file:(//localhost/)?/*`)
	schemeAndHost = regexp.MustCompile(`^[^:/?#]+:(//[^/?#]*)?`)
	defaultPort   = regexp.MustCompile(`^(?:(http://.*):80|(https://.*):443)$`)
)

// plainURI returns the form that parsers take a URI for, and whether that is free of dot segments.
func plainURI(uri string) (string, bool) {
	for range 4 {
		// A stray % must not keep the rest from being decoded.
		uri = percentEscape.ReplaceAllStringFunc(uri, func(escape string) string {
			plain, _ := url.PathUnescape(escape)
			return plain
		})
	}
	uri = strings.NewReplacer(`\`, "/", "\t", "", "\n", "", "\r", "").Replace(strings.TrimFunc(uri,
		func(r rune) bool { return r <= ' ' }))
	safe := !dotSegment.MatchString(uri) && !percentEscape.MatchString(uri)
	uri = schemeAndHost.ReplaceAllStringFunc(uri, func(start string) string {
		// In file://Secret the name may be meant as a path, which keeps its case.
		if lower := strings.ToLower(start); strings.HasPrefix(lower, "file:") && lower != "file://localhost" {
			return "file:" + start[len("file:"):]
		}
		return defaultPort.ReplaceAllString(strings.ToLower(start), "$1$2")
	})
	uri = localFile.ReplaceAllString(uri, "file:///")
	start := schemeAndHost.FindString(uri)
	return start + extraSlashes.ReplaceAllString(uri[len(start):], "/"), safe
}

// bareURI drops the query and the fragment, which many servers ignore.
func bareURI(uri string) string {
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		return uri[:end]
	}
	return uri
}

// readings returns what an upstream might take a URI for. One may cut off a query before it decodes, and another after.
func readings(uri string) []string {
	plain, _ := plainURI(uri)
	unanchored, _, _ := strings.Cut(plain, "#")
	cutFirst, _ := plainURI(bareURI(uri))
	all := []string{plain, unanchored}
	for _, bare := range []string{bareURI(plain), cutFirst} {
		bare = strings.TrimSuffix(bare, "/")
		all = append(all, bare, bare+"/")
	}
	return slices.Compact(all)
}

// withPlainURIs adds the plain form of each pattern that names resources.
func withPlainURIs(patterns []string) (all []string) {
	for _, pattern := range patterns {
		all = append(all, pattern)
		if server, uri, found := strings.Cut(pattern, "/resources/"); found {
			plain, _ := plainURI(uri)
			all = append(all, server+"/resources/"+plain)
		}
	}
	return all
}

// targetsOf returns an item's target, and for a resource those of its other readings too.
func targetsOf(server string, kind relay.Kind, own string) []string {
	targets := []string{targetOf(server, kind, own)}
	if kind >= relay.Resources {
		for _, uri := range readings(own) {
			targets = append(targets, targetOf(server, kind, uri))
		}
	}
	return targets
}
