package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// This file passes a request to another replica, and brings back what that says.

// ownerSilence is how long an owner may say nothing, when it sends a keep-alive every 10 s.
const ownerSilence = 25 * time.Second

// hopResponse is another replica's response, which ends if that falls silent.
type hopResponse struct {
	*http.Response
	watchdog *time.Timer
	cancel   context.CancelFunc
}

func (h *hopResponse) Read(p []byte) (int, error) {
	h.watchdog.Reset(ownerSilence)
	return h.Body.Read(p)
}

func (h *hopResponse) close() {
	if h.watchdog.Stop(); h.Response != nil {
		_, _ = io.CopyN(io.Discard, h, 512) // the end of a stream, so that its connection is used again
		_ = h.Body.Close()
	}
	h.watchdog.Stop()
	h.cancel()
}

func (h *hopResponse) isStream() bool { return h.Header.Get("Content-Type") == "text/event-stream" }

// hop sends a request to another replica as the client's own. It takes header over.
func (x *exchange) hop(ctx context.Context, to *replicas.Replica, leased bool, method string, header http.Header, body []byte) (*hopResponse, error) {
	h := new(hopResponse)
	ctx, h.cancel = context.WithCancel(ctx)
	h.watchdog = time.AfterFunc(ownerSilence, h.cancel)
	request, err := http.NewRequestWithContext(ctx, method, "/mcp/"+x.view, bytes.NewReader(body))
	if err == nil {
		hop := replicas.Hop{Authorization: header.Get("Authorization"), Leased: leased}
		for _, name := range []string{"Authorization", "Cookie", "Origin", "Connection", "Upgrade", "Expect", "Te"} {
			delete(header, name)
		}
		request.Header, request.Host = header, x.host
		h.Response, err = x.g.replicas.Send(to, request, hop) //nolint:bodyclose // close does
	}
	if x.g.metrics.Forward(err); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// forward relays the request and all that comes back. It reports false if the replica did not take it.
func (x *exchange) forward(to *replicas.Replica, leased bool) (_ answer, reached bool) {
	// The owner must see the client leave, whatever that means in its era.
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	var body []byte
	listening, over := x.message == nil, x.g.leaving
	if !listening {
		body, over = cmp.Or(x.outer, x.message).Root.Copy(), x.g.tasks.Context()
		x.out.KeepAlive()
	}
	defer context.AfterFunc(over, cancel)()
	header := x.r.Header.Clone()
	h, err := x.hop(ctx, to, leased, x.r.Method, header, x.traceHop(header, body))
	if errors.Is(err, replicas.ErrUnreached) {
		return answer{}, false
	}
	var a answer
	if err == nil {
		if listening && h.isStream() {
			x.out.Open(cancel)
		}
		a, err = x.relayBack(h)
		h.close()
	}
	switch {
	case err == nil:
		a.forwarded = true
	case listening || !x.message.IsRequest():
		a.status = http.StatusBadGateway
	case x.r.Context().Err() != nil:
		a = answer{outcome: outcomeCancelled, forwarded: true}
	default:
		a = x.fail(fault.New(fault.OutcomeUnknown, "The gateway replica that had this request failed before it answered. The request may have taken effect: "+
			"check before you call it again. The next call starts with a new session at the server.").Because(err.Error()))
	}
	return a, true
}

func (x *exchange) replyLimits() wire.Limits {
	// An owner's reply is an upstream's, with what the gateway adds.
	return wire.Limits{Bytes: int(x.cfg.Limits.ResponseBytes) + 1<<20, Budget: &x.g.budget}
}

func (x *exchange) relayBack(h *hopResponse) (answer, error) {
	if !h.isStream() {
		body, err := wire.ReadAll(h, h.ContentLength, x.replyLimits())
		if err != nil {
			return answer{}, err
		}
		if challenge := h.Header.Get("WWW-Authenticate"); challenge != "" && !x.batched && !x.out.Close() {
			x.w.Header().Set("WWW-Authenticate", challenge)
		}
		return hopAnswer(h.StatusCode, body), nil
	}
	events := wire.NewEventReader(h, x.replyLimits())
	defer events.Release()
	for {
		event, err := events.Next()
		switch {
		case err != nil:
			if event.Data.Release(); errors.Is(err, io.EOF) {
				return answer{outcome: outcomeCancelled}, nil
			}
			return answer{}, err
		case !wire.Trusted(event.Data.B).Get("method").Exists():
			return hopAnswer(http.StatusOK, event.Data), nil
		}
		x.out.Send(event.Data.B)
		event.Data.Release()
	}
}

func hopAnswer(status int, body *wire.Buffer) answer {
	a := answer{status: status, buffer: body}
	if len(body.B) > 0 {
		a.whole = [][]byte{body.B}
	}
	return a
}

// watchAt follows resources and tasks at the replica that owns their upstream, as a new client would.
func (f *following) watchAt(ctx context.Context, x *exchange, owner *replicas.Replica, opened func(uris, tasks []string)) error {
	var filter relay.Filter
	own := map[string]string{}
	for name, shown := range f.uris {
		filter.ResourceSubscriptions, own[shown] = append(filter.ResourceSubscriptions, shown), name
	}
	for name, shown := range f.tasks {
		filter.TaskIDs, own[shown] = append(filter.TaskIDs, shown), name
	}
	params := wire.Trusted(wire.Encode(relay.Listen{Notifications: filter}))
	params.Object("_meta").Set(mcp.MetaKeyProtocolVersion, wire.String(mcp.LATEST_PROTOCOL_VERSION))
	params.Get("_meta").Set(mcp.MetaKeyClientCapabilities, []byte(tasksCapability))
	header, method := x.header.Clone(), string(mcp.MethodSubscriptionsListen)
	header.Del(mcp.HeaderSessionID)
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Accept": "text/event-stream", mcp.HeaderProtocolVersion: mcp.LATEST_PROTOCOL_VERSION, mcp.HeaderMethod: method,
	} {
		header.Set(name, value)
	}
	lost := fault.New(fault.Unavailable, "The gateway replica that holds the server %s did not keep the subscription. Retry in a few seconds.", x.target.server.name)
	h, err := x.hop(ctx, owner, true, http.MethodPost, header, wire.Request([]byte("0"), method, params.Raw()))
	if err != nil {
		return lost.Because(err.Error())
	}
	defer h.close()
	events := wire.NewEventReader(h, x.replyLimits())
	defer events.Release()
	for {
		event, err := events.Next()
		if err != nil {
			event.Data.Release()
			return lost
		}
		text := bytes.Clone(event.Data.B)
		if event.Data.Release(); !wire.Trusted(text).IsObject() {
			continue
		}
		m := wire.NewMessage(text)
		relay.DeleteMeta(m.Params, mcp.MetaKeySubscriptionID)
		if m.Method == mcp.MethodNotificationSubscriptionsAcknowledged {
			granted := relay.FilterOf(m.Params.Get("notifications"))
			for _, names := range [][]string{granted.ResourceSubscriptions, granted.TaskIDs} {
				for i, shown := range names {
					names[i] = own[shown]
				}
			}
			opened(granted.ResourceSubscriptions, granted.TaskIDs)
		} else if now := f.current(); now != nil && !m.IsResponse() {
			if now.header.Get("Authorization") != x.header.Get("Authorization") || now.view != x.view {
				h.cancel()
				return lost // the session listens with other rights now
			}
			f.deliver(m)
		}
	}
}
