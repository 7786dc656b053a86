// Package descriptors knows how many file descriptors the process may hold. It fits the configured caps
// into that number, and recognises the errors that mean that the process has run out of something.
// It opens nothing on behalf of others, and does not know who uses what.
package descriptors

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
)

// IsShortage reports whether an error means that this process or its host is out of descriptors,
// memory, ports or processes. Such an error says nothing about the peer.
func IsShortage(err error) bool {
	if err == nil {
		return false
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return isResolverShortage(dns)
	}
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return hasSourceAddress(err)
	}
	for _, errno := range shortages() {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}

func shortages() [5]syscall.Errno {
	return [...]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.EAGAIN}
}

// isResolverShortage reads the error's text, because a DNSError does not wrap its cause.
func isResolverShortage(dns *net.DNSError) bool {
	for _, errno := range shortages() {
		if strings.Contains(dns.Err, errno.Error()) {
			return true
		}
	}
	// A resolver that cannot open its own files may only say that there is no such host.
	file, err := os.Open(os.DevNull)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// hasSourceAddress tells two causes of EADDRNOTAVAIL apart: the host is out of ports, or it has no address
// from which to reach the peer, as with ::1 where IPv6 is off. Connecting a UDP socket sends nothing.
func hasSourceAddress(err error) bool {
	operation, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return true
	}
	peer, ok := operation.Addr.(*net.TCPAddr)
	if !ok {
		return true
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer.AddrPort()))
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, syscall.EADDRNOTAVAIL)
}
