package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/glob"
)

// guard keeps web pages away from the gateway. A page can reach a private
// address under a name of its own (DNS rebinding), which the Host check stops,
// or under the gateway's, which the Origin check stops.
type guard struct {
	hosts glob.Set
	// anyAddress admits every IP literal, which no page's name can be rebound to.
	anyAddress bool
	public     string // the origin of public_url
	origins    []string
}

func newGuard(cfg *config.Config) *guard {
	listen := hostname(cfg.Listen)
	gd := &guard{anyAddress: !isLoopback(listen)}
	hosts := []string{listen}
	for _, host := range cfg.AllowedHosts {
		hosts = append(hosts, hostname(host))
	}
	if public, err := url.Parse(cfg.PublicURL); err == nil && public.Host != "" {
		hosts, gd.public = append(hosts, hostname(public.Host)), strings.ToLower(public.Scheme+"://"+public.Host)
	}
	gd.hosts, _ = glob.Compile(hosts) // a pattern that does not compile admits nobody
	for _, origin := range cfg.AllowedOrigins {
		gd.origins = append(gd.origins, strings.ToLower(origin))
	}
	return gd
}

func hostname(hostPort string) string {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func isLoopback(host string) bool {
	if host == "localhost" {
		return true
	}
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback()
}

func (gd *guard) knowsHost(hostPort string) bool {
	host := hostname(hostPort)
	if isLoopback(host) || gd.hosts.Match(host) {
		return true
	}
	_, err := netip.ParseAddr(host)
	return gd.anyAddress && err == nil
}

// ownOrigin reports whether a page is the gateway's own. Another port on loopback is another program's.
func (gd *guard) ownOrigin(origin, host string) bool {
	page, err := url.Parse(origin)
	if err != nil || (page.Scheme != "http" && page.Scheme != "https") {
		return false
	}
	_, port, _ := net.SplitHostPort(host)
	return origin == gd.public || strings.EqualFold(page.Host, host) ||
		(isLoopback(hostname(page.Host)) && isLoopback(hostname(host)) && page.Port() == port)
}

// isPage reports whether a path is for people, whose cookies no other origin may borrow.
func isPage(path string) bool {
	return strings.HasPrefix(path, "/oauth/") || strings.HasPrefix(path, "/console")
}

// admitsHostAndOrigin returns false if it has answered the request.
func (g *Gateway) admitsHostAndOrigin(w http.ResponseWriter, r *http.Request) bool {
	gd := g.current.Load().guard
	if !gd.knowsHost(r.Host) {
		refuse(w, http.StatusForbidden, "the Host %q is not this gateway's; add it to allowed_hosts, or set public_url", r.Host)
		return false
	}
	origin := strings.ToLower(r.Header.Get("Origin"))
	switch listed := slices.Contains(gd.origins, origin) || slices.Contains(gd.origins, "*"); {
	case origin == "":
	case listed && !isPage(r.URL.Path):
		if allowCrossOrigin(w, r) {
			return false
		}
	case !gd.ownOrigin(origin, r.Host):
		refuse(w, http.StatusForbidden, "the Origin %q is not allowed; add it to allowed_origins", origin)
		return false
	}
	return true
}

// allowCrossOrigin sets the CORS headers, and reports whether it has answered a preflight.
func allowCrossOrigin(w http.ResponseWriter, r *http.Request) bool {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After")
	header.Add("Vary", "Origin")
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	// Echoed, because each tool can have Mcp-Param- headers of its own.
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Add("Vary", "Access-Control-Request-Headers")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}
