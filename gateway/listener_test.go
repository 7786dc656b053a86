package gateway_test

import (
	"context"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/http1"
)

// listener serves a handler as "gateway serve" serves plain HTTP: POSTs on
// internal/http1, which passes every other request on to net/http.
type listener struct {
	URL string

	full    *http.Server
	quick   *http1.Server
	serving sync.WaitGroup
}

func listen(t *testing.T, handler http.Handler, log *slog.Logger) *listener {
	t.Helper()
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	return listenOn(socket, handler, log)
}

func listenOn(socket *net.TCPListener, handler http.Handler, log *slog.Logger) *listener {
	l := &listener{URL: "http://" + socket.Addr().String()}
	l.full = &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	l.quick = http1.NewServer(&http1.Bounded{TCPListener: socket, Limit: func() int { return math.MaxInt }}, l.full)
	l.serving.Go(func() { _ = l.full.Serve(l.quick) })
	return l
}

// close lets the requests under way finish their responses.
func (l *listener) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.quick.Close()
	l.quick.Shutdown(ctx, false)
	l.sever()
	l.serving.Wait()
}

// sever drops every connection, as the death of the process would.
func (l *listener) sever() {
	_ = l.full.Close()
	l.quick.Shutdown(context.Background(), true)
}
