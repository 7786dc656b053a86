package replicas

import (
	"net"
	"net/http"
	"strconv"
)

// Self is what this replica's record is made from.
type Self struct {
	// Listen and Advertise are the config's. Advertise wins if it is set.
	Listen, Advertise string
	// LocalIP is this host's address towards the store, which stands in for a Listen on every interface.
	LocalIP      string
	Certificates [][]byte
	Leaving      bool
}

func (s *Set) describeSelf() Replica {
	self := s.options.Self()
	host, port, _ := net.SplitHostPort(self.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = self.LocalIP
	}
	if port == "0" {
		port = strconv.Itoa(int(s.port.Load()))
	}
	address := self.Advertise
	if address == "" && host != "" && port != "0" {
		address = net.JoinHostPort(host, port)
	}
	return Replica{ID: s.ID, Address: address, Certificates: self.Certificates, Leaving: self.Leaving}
}

// LearnPort finds the port that the system chose, from the first request. Until then this replica owns nothing.
func (s *Set) LearnPort(r *http.Request) {
	s.portOnce.Do(func() {
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
			s.port.Store(int32(local.Port))
			if !s.IsSingle() && !s.options.Store.Slow() { // or else the next beat will do
				s.Beat()
			}
		}
	})
}
