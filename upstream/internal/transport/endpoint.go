package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/net/http/httpproxy"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/clienttls"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const maxRedirects = 5

// Endpoint is a URL upstream: its address, its headers and its TCP connections,
// which all of its sessions share.
type Endpoint struct {
	url       *url.URL
	header    http.Header
	host      string
	userAgent []string
	limits    wire.Limits
	transport *http.Transport
	// direct is nil unless the upstream is reached in plain HTTP, with no proxy.
	direct      *http1.Client
	credentials relay.Credentials // may be nil
	// usesHTTP2 is set once it has spoken HTTP/2, as a handshake shows before any call.
	usesHTTP2 atomic.Bool
}

// NewEndpoint reads the server's certificates. It connects to nothing.
func NewEndpoint(server config.Server, limits wire.Limits, credentials relay.Credentials) (*Endpoint, error) {
	u, err := url.Parse(server.URL)
	if err != nil {
		return nil, Permanent(errors.New("the url is not valid"))
	}
	tlsConfig, err := clienttls.For(server, x509.NewCertPool())
	if err != nil {
		return nil, Permanent(err)
	}
	e := &Endpoint{url: u, header: http.Header{}, limits: limits, credentials: credentials, userAgent: []string{version.Name + "/" + version.String()}}
	if password, ok := u.User.Password(); ok || u.User.Username() != "" {
		(&http.Request{Header: e.header}).SetBasicAuth(u.User.Username(), password)
		u.User = nil
	}
	for name, value := range server.Headers {
		if strings.EqualFold(name, "Host") {
			e.host = value
		} else {
			e.header.Set(name, value)
		}
	}

	// A write sent just as the server drops an idle connection has an unknown
	// outcome, so the gateway drops it first: Node and uvicorn wait 5 s, and
	// the load balancers that usually hold the TLS 60 s.
	idle := 4 * time.Second
	if u.Scheme == "https" {
		idle = 50 * time.Second
	}
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	e.transport = &http.Transport{
		Proxy:                  func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:            (&net.Dialer{Timeout: server.ConnectTimeout}).DialContext,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    server.ConnectTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:    server.Pool.MaxInFlight,
		IdleConnTimeout:        idle,
		MaxResponseHeaderBytes: http1.MaxHead,
		// A compressed event stream is often held back until it ends.
		DisableCompression: true,
	}
	ascii := !strings.ContainsFunc(u.Host, func(r rune) bool { return r > unicode.MaxASCII || r == '%' })
	if through, err := proxy(u); through == nil && err == nil && u.Scheme == "http" && ascii && http1.HasClient {
		e.direct = &http1.Client{Address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")), Dial: e.transport.DialContext, MaxIdle: server.Pool.MaxInFlight, IdleTimeout: idle}
	}
	return e, nil
}

// Close drops the idle TCP connections.
func (e *Endpoint) Close() {
	if e.transport.CloseIdleConnections(); e.direct != nil {
		e.direct.CloseIdle()
	}
}

// httpRequest is one HTTP request, before redirects.
type httpRequest struct {
	method string
	from   relay.Client
	url    *url.URL
	// header holds the protocol's headers, and is taken over.
	header     http.Header
	body       []byte
	idempotent bool
}

// do sends the request and follows redirects. The response's Request.URL is where it ended.
func (e *Endpoint) do(ctx context.Context, o httpRequest) (*http.Response, error) {
	for hops := 0; ; hops++ {
		response, err := e.sendAuthorized(ctx, o)
		if err != nil {
			return nil, err
		}
		// After 301 or 302 a POST may have run, so only a harmless one goes on.
		switch status := response.StatusCode; {
		case status == http.StatusTemporaryRedirect, status == http.StatusPermanentRedirect:
		case o.idempotent && (status == http.StatusMovedPermanently || status == http.StatusFound):
		default:
			return response, nil
		}
		discard(response)
		next, err := response.Location()
		switch {
		case err != nil || hops == maxRedirects:
			return nil, Permanent(errors.New("it redirects in a loop or to nowhere; check the url"))
		case !strings.EqualFold(next.Hostname(), e.url.Hostname()) || (next.Scheme != "https" && next.Scheme != o.url.Scheme):
			return nil, Permanent(fmt.Errorf("it redirects to %s, which the config does not name; if that is the server, make it the url", origin(next)))
		case origin(next) != origin(o.url):
			o.header = o.header.Clone()
			o.header.Del("Mcp-Session-Id")
		}
		o.url = next
	}
}

// sendAuthorized sends again, once, if a refusal has led to better credentials. A refused request did not run.
func (e *Endpoint) sendAuthorized(ctx context.Context, o httpRequest) (*http.Response, error) {
	for last := false; ; last = true {
		response, err := e.send(ctx, o)
		if err != nil || e.credentials == nil || !e.isConfiguredOrigin(o.url) || (response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden) {
			return response, err
		}
		again, err := e.credentials.Refused(ctx, o.from, response, last)
		if err == nil && (!again || last) {
			return response, nil
		}
		if discard(response); err != nil {
			return nil, unauthorized(err)
		}
	}
}

// unauthorized describes a request that had no credentials to go with.
func unauthorized(err error) *Error {
	return &Error{Reason: fault.Denied, NotRun: true, Err: err}
}

// isConfiguredOrigin reports whether an address is of the configured origin, the only one that gets credentials.
func (e *Endpoint) isConfiguredOrigin(u *url.URL) bool {
	return u == e.url || origin(u) == origin(e.url)
}

func (e *Endpoint) send(ctx context.Context, o httpRequest) (*http.Response, error) {
	request, own := &http.Request{Method: o.method, URL: o.url, Header: o.header}, e.isConfiguredOrigin(o.url)
	if own && (e.credentials != nil || len(e.header) > 0) {
		// o.header stays free of credentials, for a redirect's sake.
		if request.Header = make(http.Header, len(e.header)+len(o.header)+1); e.credentials != nil {
			if err := e.credentials.Authorize(ctx, o.from, request.Header); err != nil {
				return nil, unauthorized(err)
			}
		}
		maps.Copy(request.Header, e.header)
		maps.Copy(request.Header, o.header)
	}
	if request.Header["User-Agent"] == nil {
		request.Header["User-Agent"] = e.userAgent
	}
	if own {
		request.Host = e.host
	}
	response, sent, err := e.roundTrip(ctx, request, o.body, own)
	if err != nil {
		failure := networkFailure(ctx, err)
		failure.NotRun = !sent
		return nil, failure
	}
	return response, nil
}

// roundTrip also reports whether a request that failed may have been sent.
func (e *Endpoint) roundTrip(ctx context.Context, request *http.Request, body []byte, own bool) (_ *http.Response, sent bool, _ error) {
	if own && e.direct != nil && len(body) <= http1.MaxBody {
		response, err := e.direct.Do(ctx, request, body)
		_, unsent := errors.AsType[http1.NotSent](err)
		return response, !unsent, err
	}
	const attempts = 4
	for attempt := 1; ; attempt++ {
		// Until there is a connection, nothing can have been sent.
		var connected atomic.Bool
		one := request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
		if body != nil {
			one.Body, one.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			// On HTTP/2, net/http would use this to resend after a PROTOCOL_ERROR too, when the request may have run.
			if !e.usesHTTP2.Load() {
				one.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			}
		}
		response, err := http1.SendOnce(e.transport, one)
		if err == nil && response.ProtoMajor == 2 {
			e.usesHTTP2.Store(true)
		}
		if refused := isUnprocessed(err); !refused || attempt == attempts {
			return response, connected.Load() && !refused, err
		}
	}
}

// isUnprocessed reports whether HTTP/2 promises that the request did not run (RFC 9113, 8.7). net/http says so only in words.
func isUnprocessed(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.HasPrefix(text, "http2: Transport: cannot retry err") && (strings.Contains(text, "REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY"))
}

func origin(u *url.URL) string {
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

// discard closes a response, after reading a short body so that its connection is reused.
func discard(response *http.Response) {
	if response.ContentLength > 0 && response.ContentLength <= 4<<10 {
		_, _ = io.Copy(io.Discard, response.Body)
	}
	_ = response.Body.Close()
}
