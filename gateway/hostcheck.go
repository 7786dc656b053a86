package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/endpoint"
	"github.com/mcpgateway/mcp-gateway/internal/glob"
	"github.com/mcpgateway/mcp-gateway/internal/loopback"
)

// hostCheck keeps web pages away from the gateway. A page can reach a private
// address under a name of its own (DNS rebinding), which the Host check stops,
// or under the gateway's name, which the Origin check stops.
type hostCheck struct {
	// from is the config that the check was made from.
	from  *config.Config
	hosts glob.Set
	// anyAddress admits every IP literal, which no page's name can be rebound to.
	anyAddress   bool
	publicOrigin string
	origins      []string
}

func (g *Gateway) updateHostCheck() {
	cfg := g.snapshots.Current().Config
	if current := g.hostCheck.Load(); current == nil || current.from != cfg {
		g.hostCheck.Store(newHostCheck(cfg))
	}
}

func newHostCheck(cfg *config.Config) *hostCheck {
	listen := hostname(cfg.Listen)
	c := &hostCheck{from: cfg, anyAddress: !loopback.IsHost(listen)}
	hosts := []string{listen}
	for _, host := range cfg.AllowedHosts {
		hosts = append(hosts, hostname(host))
	}
	if public, err := url.Parse(cfg.PublicURL); err == nil && public.Host != "" {
		hosts = append(hosts, hostname(public.Host))
		c.publicOrigin = strings.ToLower(public.Scheme + "://" + public.Host)
	}
	c.hosts, _ = glob.Compile(hosts) // a pattern that does not compile admits nobody
	for _, origin := range cfg.AllowedOrigins {
		c.origins = append(c.origins, strings.ToLower(origin))
	}
	return c
}

func hostname(hostPort string) string {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// allow returns false if it has answered the request.
func (c *hostCheck) allow(w http.ResponseWriter, r *http.Request) bool {
	if !c.knowsHost(r.Host) {
		endpoint.Refuse(w, http.StatusForbidden, "the Host %q is not this gateway's; add it to allowed_hosts, or set public_url", r.Host)
		return false
	}
	origin := strings.ToLower(r.Header.Get("Origin"))
	if origin == "" {
		return true
	}
	listed := slices.Contains(c.origins, origin) || slices.Contains(c.origins, "*")
	if listed && !isPage(r.URL.Path) {
		preflight := allowCrossOrigin(w, r)
		return !preflight
	}
	if !c.isOwnOrigin(origin, r.Host) {
		endpoint.Refuse(w, http.StatusForbidden, "the Origin %q is not allowed; add it to allowed_origins", origin)
		return false
	}
	return true
}

func (c *hostCheck) knowsHost(hostPort string) bool {
	host := hostname(hostPort)
	if loopback.IsHost(host) || c.hosts.Match(host) {
		return true
	}
	_, err := netip.ParseAddr(host)
	return c.anyAddress && err == nil
}

// isOwnOrigin reports whether a page is the gateway's own. Another port on loopback is another program's.
func (c *hostCheck) isOwnOrigin(origin, host string) bool {
	page, err := url.Parse(origin)
	if err != nil || (page.Scheme != "http" && page.Scheme != "https") {
		return false
	}
	_, port, _ := net.SplitHostPort(host)
	sameLoopbackPort := loopback.IsHost(hostname(page.Host)) && loopback.IsHost(hostname(host)) && page.Port() == port
	return origin == c.publicOrigin || strings.EqualFold(page.Host, host) || sameLoopbackPort
}

// isPage reports whether a path is for people, whose cookies no other origin may borrow.
func isPage(path string) bool {
	return (strings.HasPrefix(path, "/oauth/") && !authserver.IsClientEndpoint(path)) || strings.HasPrefix(path, "/console")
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
