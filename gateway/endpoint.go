package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/replicas"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/stream"
	"github.com/mcpgateway/mcp-gateway/internal/audit"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// defaultView shapes /mcp.
const defaultView = "default"

// refuse answers a request whose id is not known.
func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	stream.New(w, stream.Accepts{JSON: true}).Finish(status, wire.AppendError(nil, nil, wire.Errorf(mcp.INVALID_REQUEST, format, args...)))
}

func (g *Gateway) serveMCP(w http.ResponseWriter, r *http.Request) {
	g.serveView(w, r, chi.URLParam(r, "view"))
}

// serveView is the Streamable HTTP endpoint, for both eras.
func (g *Gateway) serveView(w http.ResponseWriter, r *http.Request, view string) {
	s := g.current.Load()
	hopped := g.replicas != nil && len(r.Header[replicas.Header]) > 0
	if hopped {
		hop, ok := g.replicas.Accept(w, r)
		if !ok {
			return
		}
		if r.Header.Del(replicas.Header); hop.Authorization != "" {
			r.Header.Set("Authorization", hop.Authorization)
		}
	}
	caller, err := s.auth.Authenticate(r.Context(), r.Header, view)
	if err != nil {
		status, message := g.challenge(w, r, err)
		refuse(w, status, "%s", message)
		return
	}
	accepts := stream.ParseAccept(r.Header["Accept"])
	x := &exchange{g: g, snapshot: s, caller: caller, view: view, w: w, r: r, header: r.Header, host: r.Host, hopped: hopped, ctx: r.Context(), out: stream.New(w, accepts)}
	if x.access = s.policy.For(caller, cmp.Or(view, defaultView)); x.access == nil {
		if s.policy.HasView(cmp.Or(view, defaultView)) {
			g.auditRefusal(caller, r)
			why := "the view at this URL is not for this caller"
			if caller.MayBeAmong(s.cfg.Views[cmp.Or(view, defaultView)].Who) {
				why += ", as far as the gateway can tell: " + caller.Missing.Groups
			}
			refuse(w, http.StatusForbidden, "%s", why)
		} else {
			refuse(w, http.StatusNotFound, "there is no view named %.100q", view)
		}
		return
	}
	defer x.out.Close()

	// The new protocol has only POST, and a client without a session has nothing to listen to.
	version := x.headerValue(mcp.HeaderProtocolVersion)
	old := x.headerValue(mcp.HeaderSessionID) != "" && !isModern(version)
	switch {
	case r.Method == http.MethodPost && (accepts.JSON || accepts.Events):
		x.post()
	case r.Method == http.MethodPost:
		refuse(w, http.StatusNotAcceptable, "Accept must allow application/json or text/event-stream")
	case isUnknown(version):
		x.respond(unsupportedVersion(version))
	case r.Method == http.MethodGet && old:
		x.respond(x.inSession(x.listenOld))
	case r.Method == http.MethodDelete && old:
		x.respond(x.inSession(x.endSession))
	default:
		w.Header().Set("Allow", "POST, GET, DELETE")
		refuse(w, http.StatusMethodNotAllowed, "this is an MCP endpoint: it takes POST, and GET or DELETE with the %s of a session", mcp.HeaderSessionID)
	}
}

func (x *exchange) post() {
	message, refusal := x.read()
	if message == nil {
		if refusal.failure != nil {
			x.g.trail.Add(&audit.Line{Event: audit.Refusal, Subject: x.caller.Name, Source: x.caller.Source, View: x.view, Outcome: refusal.outcome})
		}
		x.respond(refusal)
		return
	}
	defer message.Release()
	if message.Root.IsArray() {
		x.respond(x.inSession(func() answer { return x.batch(message.Root) }))
		return
	}
	x.message = message
	x.respond(x.handle())
}

// read returns the request's body, fully validated as JSON, or else the refusal.
func (x *exchange) read() (*wire.Message, answer) {
	limits := &x.cfg.Limits
	media, _, _ := strings.Cut(x.headerValue("Content-Type"), ";")
	if !strings.EqualFold(strings.TrimSpace(media), "application/json") {
		return nil, invalid(http.StatusUnsupportedMediaType, mcp.INVALID_REQUEST, "Content-Type must be application/json")
	}
	if encoding := x.headerValue("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, invalid(http.StatusUnsupportedMediaType, mcp.INVALID_REQUEST, "the body must not be compressed")
	}

	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(http1.BodyTimeout)) // not every ResponseWriter has deadlines
	body, err := wire.ReadAll(x.r.Body, x.r.ContentLength, wire.Limits{Bytes: int(limits.RequestBytes), Budget: &x.g.budget})
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		return nil, refused(http.StatusRequestEntityTooLarge, fault.New(fault.TooLarge, "the body is larger than limits.request_bytes (%d)", limits.RequestBytes))
	case errors.Is(err, wire.ErrNoRoom), errors.Is(err, wire.ErrNeverRoom):
		return nil, noRoom(err)
	case err != nil:
		return nil, invalid(http.StatusBadRequest, mcp.PARSE_ERROR, "the body could not be read: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})

	message, err := wire.ParseMessage(body, wire.Strict, limits.JSONDepth)
	if err == nil {
		return message, answer{}
	}
	switch body.Release(); {
	case errors.Is(err, wire.ErrNoRoom), errors.Is(err, wire.ErrNeverRoom):
		return nil, noRoom(err)
	case errors.Is(err, wire.ErrTooDeep), errors.Is(err, wire.ErrTooComplex):
		return nil, refused(http.StatusBadRequest, fault.New(fault.TooLarge, "%v", err))
	}
	return nil, invalid(http.StatusBadRequest, mcp.PARSE_ERROR, "%v", err)
}

func noRoom(err error) answer {
	if errors.Is(err, wire.ErrNeverRoom) {
		return refused(http.StatusRequestEntityTooLarge, fault.New(fault.TooLarge, "%v", err))
	}
	return refused(http.StatusServiceUnavailable, fault.New(fault.Overloaded, "%v; retry in a few seconds", err).After(time.Second))
}

// batch runs a batch's messages side by side, and answers them together.
func (x *exchange) batch(items wire.Value) answer {
	if x.session.Version > mcp.ProtocolVersion20250326 {
		return invalid(http.StatusBadRequest, mcp.INVALID_REQUEST, "protocol version %s has no batches; send one message at a time", x.session.Version)
	}
	count := items.Len()
	if count == 0 || count > wire.MaxBatch {
		return invalid(http.StatusBadRequest, mcp.INVALID_REQUEST, "a batch holds 1 to %d messages", wire.MaxBatch)
	}
	// The answers are kept until they are written, and so count against limits.buffered_bytes.
	answers, whole := make([]answer, 0, count), [][]byte{[]byte("[")}
	defer func() {
		for _, a := range answers {
			a.release()
		}
	}()
	var mu sync.Mutex
	var running sync.WaitGroup
	for item := range items.Children() {
		one := *x
		one.message, one.batched = wire.NewMessage(item.Copy()), true
		running.Go(func() {
			a := one.handle()
			mu.Lock()
			defer mu.Unlock()
			if answers = append(answers, a); a.isMessage() {
				whole = append(append(whole, one.encode(a, nil)...), []byte(","))
			}
		})
	}
	if running.Wait(); len(whole) == 1 {
		return answer{status: http.StatusAccepted}
	}
	whole[len(whole)-1] = []byte("]")
	x.respond(answer{whole: whole})
	return answer{}
}
