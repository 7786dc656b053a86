package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
)

// This file finds tools that the config names and their server lacks. A misspelt denial would otherwise deny nothing, unseen.

// mention is a tool's name or pattern, under a key of the config.
type mention struct{ key, name string }

// targetsOf returns the mentions outside mcp_servers, by server.
func targetsOf(cfg *config.Config) map[string][]mention {
	byServer := map[string][]mention{}
	add := func(key string, targets []string) {
		for _, target := range targets {
			if server, name, ok := strings.Cut(target, "/tools/"); ok && !slices.Contains(byServer[server], mention{key, name}) {
				byServer[server] = append(byServer[server], mention{key, name})
			}
		}
	}
	for _, rule := range cfg.Rules {
		add("rules", rule.Match)
	}
	for _, limit := range cfg.RateLimits {
		add("rate_limits", limit.Match)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Views)) {
		add("views."+name, slices.Concat(cfg.Views[name].Include, cfg.Views[name].Exclude))
	}
	return byServer
}

func (s *section) reportUnlisted(listed map[string]bool, report func(format string, args ...any)) {
	tools, mentions := s.server.Tools, slices.Clone(s.targets)
	for i, names := range [][]string{tools.Include, tools.Exclude, slices.Sorted(maps.Keys(tools.Overrides))} {
		for _, name := range names {
			mentions = append(mentions, mention{[]string{"tools.include", "tools.exclude", "tools.overrides"}[i], name})
		}
	}
	prefix := s.server.Prefix + s.naming.Separator
	ownsPrefix := slices.ContainsFunc(slices.Collect(maps.Keys(listed)), func(name string) bool { return strings.HasPrefix(name, prefix) })
	for _, m := range mentions {
		switch bare, prefixed := strings.CutPrefix(m.name, prefix); {
		case listed[m.name]:
		case prefixed && !ownsPrefix:
			report("%s names %s, which the server does not list; write its own name, %s", m.key, m.name, bare)
		case !strings.ContainsAny(m.name, "*?["): // a pattern may well be a precaution
			report("%s names %s, which the server does not list", m.key, m.name)
		}
	}
}
