// Package loopback tells whether a host is this machine's loopback. It judges the spelling alone and never asks DNS.
package loopback

import (
	"net/netip"
	"strings"
)

// IsHost reports whether host, which has no port or brackets, is "localhost" in any letter case or a loopback IP.
func IsHost(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}
