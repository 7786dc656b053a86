package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
)

// whyLoops returns why an entry of a client's file is the client's way to this
// gateway, or "". Serving it would have the gateway list its own tools without end.
func whyLoops(cfg *Config, s Server) string {
	words := append([]string{s.Command}, s.Args...)
	for i, word := range words[1:] {
		if word == "stdio" && slices.ContainsFunc(words[:i+1], isGatewayProgram) {
			return "is skipped: it runs 'gateway stdio', which leads back here; give another gateway as a url"
		}
	}
	// A bridge such as mcp-remote has the URL among its arguments.
	bridges := func(arg string) bool { return strings.Contains(arg, "/mcp") && isOwnURL(cfg, arg) }
	if isOwnURL(cfg, s.URL) || slices.ContainsFunc(s.Args, bridges) {
		return "is skipped: its URL is this gateway's own; if it is another server, have the gateway listen on another port"
	}
	return ""
}

func isGatewayProgram(word string) bool {
	self, _ := os.Executable()
	name, _, _ := strings.Cut(path.Base(strings.ReplaceAll(strings.ToLower(word), `\`, "/")), "@")
	return word == self || slices.Contains([]string{"gateway", "mcp-gateway"}, strings.TrimSuffix(name, ".exe"))
}

func isOwnURL(cfg *Config, address string) bool {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return false
	}
	if public, err := url.Parse(cfg.PublicURL); err == nil && public.Host != "" && strings.EqualFold(u.Host, public.Host) &&
		strings.HasPrefix(u.Path+"/", strings.TrimRight(public.Path, "/")+"/mcp/") {
		return true
	}
	host, port, _ := net.SplitHostPort(cfg.Listen)
	if port != cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]) {
		return false
	}
	return strings.EqualFold(u.Hostname(), host) || (isDefaultLocalHost(u.Hostname()) && isDefaultLocalHost(host))
}

// isDefaultLocalHost reports whether host is one of the names that lead to the same local socket. Unlike
// loopback.IsHost it takes the wildcard addresses, and not 127.0.0.2, where another server can have the same port.
func isDefaultLocalHost(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "" || strings.EqualFold(host, "localhost") || ip.IsUnspecified() || ip == netip.IPv6Loopback() ||
		host == "127.0.0.1"
}
