package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/version"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/internal/transport"
)

const (
	// discoverTimeout is how long server/discover may go unanswered before initialize is tried.
	discoverTimeout = 5 * time.Second
	// preflightAfter is how long a URL's handshake may take before the URL is looked at as a page.
	preflightAfter = 2 * time.Second
)

// The eras, as the config spells them.
const (
	modern = "modern"
	legacy = "legacy"
)

func eraOf(offer relay.Offer) string {
	if offer.Modern() {
		return modern
	}
	return legacy
}

var errDiscoverTimeout = errors.New("no answer to server/discover")

// connector opens sessions. It finds out which transport and era the upstream speaks.
type connector struct{ u *Upstream }

// connect opens a session, in the transport and era that worked last if that is known.
func (c *connector) connect(ctx context.Context, owner relay.Client) (*session, error) {
	if err := c.u.dialer.checkMalware(ctx); err != nil {
		return nil, err
	}
	limit := c.u.server.ConnectTimeout
	timedOut := fmt.Errorf("it did not answer the handshake within connect_timeout (%v)", limit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timedOut)
	defer cancel()

	var known relay.Offer
	if lists := c.u.lister.current.Load(); lists != nil {
		known = lists.Offer
	}
	kinds := []string{c.u.server.Transport}
	if c.u.server.Transport == "auto" {
		kinds = []string{transportHTTP, transportSSE}
		if known.Transport == transportSSE {
			slices.Reverse(kinds)
		}
	}
	var first error
	for _, kind := range kinds {
		s, err := c.connectOver(ctx, kind, known.Version != "" && !known.Modern(), owner)
		if err == nil {
			return s, nil
		}
		if first == nil || (errors.Is(err, transport.ErrNotMCP) && !errors.Is(first, transport.ErrNotMCP)) {
			first = err
		}
		if !isWrongTransport(err) {
			return nil, first
		}
	}
	failure := transport.Details(first)
	if failure.RPC == nil && failure.Status != 0 && failure.Status != http.StatusBadRequest {
		return nil, transport.Permanent(
			fmt.Errorf("%w: %w; check the url's path, which is often /mcp", transport.ErrNotMCP, first))
	}
	return nil, first
}

// isWrongTransport reports whether an error suggests that the URL speaks another transport.
func isWrongTransport(err error) bool {
	status := transport.Details(err).Status
	return status == http.StatusBadRequest || status == http.StatusNotFound ||
		status == http.StatusMethodNotAllowed || errors.Is(err, transport.ErrNotMCP)
}

// connectWithPreflight is connect, except that a slow URL is also fetched as a
// page, so that a web site is reported as a web site and not as a timeout.
// The handshake goes first because a GET disturbs some SSE servers.
func (c *connector) connectWithPreflight(ctx context.Context, owner relay.Client) (*session, error) {
	if c.u.server.IsChild() || c.u.server.SkipPreflight || c.u.lister.current.Load() != nil {
		return c.connect(ctx, owner)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.u.goroutines.Go(func(context.Context) {
		if task.Sleep(ctx, min(preflightAfter, c.u.server.ConnectTimeout/2)) {
			if err := c.u.dialer.diagnose(ctx); err != nil {
				cancel(err)
			}
		}
	})
	s, err := c.connect(ctx, owner)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, transport.ErrNotMCP) {
		return nil, cause
	}
	return s, err
}

// connectOver finds the era that the upstream speaks on one transport.
func (c *connector) connectOver(
	ctx context.Context, kind string, wasLegacy bool, owner relay.Client,
) (s *session, err error) {
	// A modern-only server that starts slowly misses the first server/discover, so that is tried again last.
	eras := []string{modern, legacy, modern}
	if c.u.server.Protocol != "auto" {
		eras = []string{c.u.server.Protocol}
	} else if wasLegacy {
		eras = eras[1:]
	}
	var failure error
	for i, era := range eras {
		// Some legacy servers exit when they get a method that they do not know.
		if s != nil && s.conn.Context().Err() != nil {
			s.close()
			s = nil
		}
		if s == nil {
			s, err = c.openSession(ctx, kind, owner)
			if err != nil {
				return nil, err
			}
		}
		if era == legacy {
			err = s.initialize(ctx)
		} else {
			err = s.discover(ctx, i < len(eras)-1)
		}
		if err == nil {
			s.openEventStream(ctx)
			return s, nil
		}
		if era == legacy || failure == nil || i == 0 {
			failure = err
		}
		if !otherEraMayWork(err, era, s) || ctx.Err() != nil {
			break
		}
	}
	s.close()
	return nil, failure
}

func otherEraMayWork(err error, tried string, s *session) bool {
	failure := transport.Details(err)
	_, answered := errors.AsType[*wire.Error](err)
	switch {
	case failure.Permanent, failure.Status == http.StatusTooManyRequests:
		return false
	case tried == legacy:
		return answered || failure.RPC != nil || failure.Status == http.StatusBadRequest
	}
	return !failure.NotRun || failure.Status != 0 || s.conn.Context().Err() != nil
}

func clientInfo() mcp.Implementation {
	return mcp.Implementation{Name: version.Name, Version: version.String()}
}

// discover is the modern handshake. It succeeds only if the upstream lists the modern version.
// With canFallBack, it gives up early to leave time for the legacy handshake.
func (s *session) discover(ctx context.Context, canFallBack bool) error {
	if canFallBack {
		var cancel context.CancelFunc
		timeout := min(discoverTimeout, s.u.server.ConnectTimeout/2)
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errDiscoverTimeout)
		defer cancel()
	}
	s.offer.Version = mcp.LATEST_PROTOCOL_VERSION
	reply, err := s.sendRequest(ctx, mcp.MethodServerDiscover, nil)
	if rpc := rpcError(err); rpc != nil && rpc.Code == mcp.UNSUPPORTED_PROTOCOL_VERSION &&
		listsModernVersion(wire.Trusted(rpc.Data).Get("supported")) {
		reply, err = s.sendRequest(ctx, mcp.MethodServerDiscover, nil)
	}
	if err != nil {
		return err
	}
	defer reply.Release()
	if versions := reply.Result.Get("supportedVersions"); !listsModernVersion(versions) {
		return fmt.Errorf("it does not list %s among its versions: %s", s.offer.Version, versions.Raw())
	}
	s.recordHandshake(s.offer.Version, reply.Result)
	return nil
}

func listsModernVersion(versions wire.Value) bool {
	for v := range versions.Children() {
		if v.Is(mcp.LATEST_PROTOCOL_VERSION) {
			return true
		}
	}
	return false
}

// rpcError returns the JSON-RPC error behind err, whatever HTTP status it came with.
func rpcError(err error) *wire.Error {
	if rpc, ok := errors.AsType[*wire.Error](err); ok || err == nil {
		return rpc
	}
	return transport.Details(err).RPC
}

// initialize is the legacy handshake.
func (s *session) initialize(ctx context.Context) error {
	s.offer.Version = mcp.LATEST_LEGACY_PROTOCOL_VERSION
	initialize := mcp.InitializeParams{ProtocolVersion: s.offer.Version, ClientInfo: clientInfo()}
	params := wire.Trusted(wire.Encode(initialize))
	capabilities := s.declared.JSON()
	capabilities.Get("roots").Set("listChanged", []byte("true"))
	params.Set("capabilities", capabilities.Raw())
	reply, err := s.sendRequest(ctx, mcp.MethodInitialize, params.Raw())
	if err != nil {
		return err
	}
	defer reply.Release()
	agreed := reply.Result.Get("protocolVersion").Text()
	if !slices.Contains(mcp.LegacyProtocolVersions(), agreed) {
		return wire.Errorf(mcp.UNSUPPORTED_PROTOCOL_VERSION,
			"it answered initialize with the protocol version %q, which the gateway does not speak", agreed)
	}
	s.recordHandshake(agreed, reply.Result)
	return s.conn.Send(ctx, s.owner(), wire.Request(nil, string(mcp.MethodNotificationInitialized), nil))
}

// recordHandshake records the outcome of a handshake.
func (s *session) recordHandshake(version string, result wire.Value) {
	s.offer.Version = version
	s.offer.Capabilities = result.Get("capabilities").Copy()
	s.offer.Instructions = result.Get("instructions").Text()
	s.supportsLogging = result.Get("capabilities").Get("logging").IsObject()
	stateful := s.conn.EndHandshake(version)
	s.stateless = !stateful
}
