//go:build e2e && linux

package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// distant returns the address of a relay to a port, which delays data and closes by half of roundTrip each way.
func distant(t *testing.T, port string, roundTrip time.Duration) string {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port)
			if err != nil {
				_ = near.Close()
				continue
			}
			relays.Go(func() { copyLate(far, near, roundTrip/2) })
			relays.Go(func() { copyLate(near, far, roundTrip/2) })
		}
	})
	return listener.Addr().String()
}

func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 64)
	go func() {
		defer close(packets)
		for {
			data := make([]byte, 16<<10)
			n, err := from.Read(data)
			packets <- packet{data[:n], time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}

// A write that leaves within one round trip of the server's close meets a closed connection.
// Each upstream has its own pool, and gets its burst at another point around that window.
func TestNoWriteIsLostToAnUpstreamsIdleTimeout(t *testing.T) {
	t.Parallel()
	const timeout, roundTrip = time.Second, 40 * time.Millisecond
	certificate := mcptest.NewCertificate(t)
	ports := map[string]string{"http": nextPort(), "https": nextPort()}
	mcptest.Launch(t, script(t, "servers/idle.ts", ports["http"], ports["https"], certificate.BothFile))

	var config strings.Builder
	pauses := map[string]time.Duration{}
	for scheme, port := range ports {
		awaitPort(t, port)
		address := distant(t, port, roundTrip)
		for _, path := range []string{"announced", "silent"} {
			for early := 10 * time.Millisecond; early <= 60*time.Millisecond; early += 10 * time.Millisecond {
				name := fmt.Sprintf("%s-%s-%v", scheme, path, early)
				pauses[name] = timeout - early
				fmt.Fprintf(&config, "\n  %s: {url: '%s://%s/%s', protocol: legacy, ssl_verify: %q}",
					name, scheme, address, path, certificate.CertFile)
			}
		}
	}
	c := mcptest.Client{URL: serve(t, "mcp_servers:%s", config.String()).URL, Modern: true}.Connect(t)
	c.Names()

	burst := func(name string, round int) {
		var writes sync.WaitGroup
		for i := range 3 {
			writes.Go(func() {
				r := c.Call(name+"__write", fmt.Sprintf(`{"tag":"%s %d %d"}`, name, round, i))
				if !strings.Contains(r.Body, `"runs: 1"`) {
					t.Errorf("%s, burst %d: %s %.100s", name, round, r.Reason(), r.Body)
				}
			})
		}
		writes.Wait()
	}
	var upstreams sync.WaitGroup
	for name, pause := range pauses {
		upstreams.Go(func() {
			if strings.Contains(name, "silent") {
				time.Sleep(timeout * 3 / 2) // the gateway sees the handshake's connection close
			}
			burst(name, 0)
			for round := 1; round <= 2; round++ {
				time.Sleep(pause)
				burst(name, round)
			}
		})
	}
	upstreams.Wait()
}
