package upstream

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

var errNoDescriptor = os.NewSyscallError("pipe2", syscall.EMFILE)

func TestAShortageSpendsNoRetries(t *testing.T) {
	simulate(t, "reconnect: {initial_retries: 1}", func(f *fakeServer) {
		f.refuse = errNoDescriptor
		f.start()
		f.advance(100.5)
		f.expect(relay.Connecting, 101)
		f.expectCall(0, fault.Overloaded, 0)
		f.set(func() { f.refuse = nil })
		f.advance(1.1)
		f.expect(relay.Connected, 103)
	})
}

// failingDialer's connections fail their next requests with the errors that are queued.
type failingDialer struct {
	*fakeServer
	failures chan error
}

func (d failingDialer) dial(kind string, owner func() relay.Client) (transport.Conn, error) {
	conn, err := d.fakeServer.dial(kind, owner)
	return failingConn{conn, d.failures}, err
}

type failingConn struct {
	transport.Conn
	failures chan error
}

func (c failingConn) RoundTrip(ctx context.Context, request *transport.Request) (*wire.Message, error) {
	select {
	case err := <-c.failures:
		return nil, err
	default:
		return c.Conn.RoundTrip(ctx, request)
	}
}

func TestAKeepaliveThatFailsBlamelesslyEndsNoSession(t *testing.T) {
	stale := &transport.Error{Reason: fault.Unavailable, Blameless: true, Err: errors.New("closed")}
	for _, err := range []error{transport.NotSent(errNoDescriptor), stale} {
		simulate(t, "keepalive_interval: 100", func(f *fakeServer) {
			failures := make(chan error, 10)
			f.u.dialer = failingDialer{f, failures}
			f.start()
			for range cap(failures) {
				failures <- err
			}
			f.advance(115)
			f.expect(relay.Connected, 1)
			if pings := f.count("ping"); pings != 1 {
				t.Errorf("after %v: %d keepalives got through, want 1", err, pings)
			}
		})
	}
}
