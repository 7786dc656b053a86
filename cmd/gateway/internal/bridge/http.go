package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// A gateway that is restarting gets so many more dials, with a pause before each.
const redials, pause = 12, 250 * time.Millisecond

// relay sends one message, and writes all that comes back. A request always gets an answer, unless it was cancelled.
func (b *bridge) relay(ctx context.Context, text []byte, sent func()) {
	m := wire.Trusted(text)
	method := mcp.MCPMethod(m.Get("method").Text())
	reply, err := b.post(ctx, text, sent, b.write)
	// After either of these refusals, nothing has run.
	code, _ := wire.Trusted(reply.body).Get("error").Get("code").Int()
	lacksHeaders := code == mcp.HEADER_MISMATCH && method == mcp.MethodToolsCall && reply.status == http.StatusBadRequest
	if (reply.lostSession != "" && b.renew(ctx, reply.lostSession)) || (lacksHeaders && b.readHeaderParams(ctx, m)) {
		reply, err = b.post(ctx, text, sent, b.write)
	}
	id := m.Get("id").Raw()
	answer := wire.Trusted(reply.body)
	switch {
	case ctx.Err() != nil, m.IsObject() && (method == "" || id == nil):
		return
	case err == nil && reply.body == nil && reply.status/100 == 2 && versionOf(m) == "":
		return // a legacy client has cancelled the request, or it was a batch with no request
	case reply.status == http.StatusUnauthorized:
		err = errors.New("it wants a credential that it knows; set MCP_GATEWAY_TOKEN in this server's env")
	case err == nil && !answer.IsArray() && !answer.Get("jsonrpc").Exists():
		err = fmt.Errorf("it answered HTTP %d with no MCP message", reply.status)
	}
	if err != nil {
		b.write(wire.AppendError(nil, id, wire.Errorf(mcp.INTERNAL_ERROR, "The MCP gateway: %v", err)))
		return
	}
	if answer.Get("id").IsNull() && id != nil {
		answer.Set("id", id) // the gateway refused the request before reading its id
	}
	if method == mcp.MethodInitialize && b.setSession(text, reply) {
		b.streams.Go(b.listen)
	}
	b.write(answer.Raw())
}

// reply is the end of one HTTP exchange.
type reply struct {
	status  int
	session string
	// lostSession is the session id that was sent, if the gateway no longer knows it.
	lostSession string
	body        []byte
}

func (b *bridge) post(ctx context.Context, text []byte, sent func(), interim func([]byte)) (reply, error) {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent() }})
	for redial := 0; ; redial++ {
		r, err := b.do(ctx, http.MethodPost, text, interim)
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
			if err != nil {
				err = fmt.Errorf("%w; the request may have taken effect", err)
			}
			return r, err
		}
		if redial == redials || !task.Sleep(ctx, pause) {
			return r, fmt.Errorf("%w; nothing was sent; start it with 'gateway serve'", err)
		}
	}
}

func (b *bridge) do(ctx context.Context, method string, text []byte, interim func([]byte)) (r reply, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, b.url, bytes.NewReader(text))
	if err != nil {
		return r, err
	}
	request.Header = b.headers(wire.Trusted(text))
	response, err := b.client.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	r.status = response.StatusCode
	r.session = response.Header.Get(mcp.HeaderSessionID)
	if r.status == http.StatusNotFound {
		r.lostSession = request.Header.Get(mcp.HeaderSessionID)
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(io.LimitReader(response.Body, maxMessage))
		if len(bytes.TrimSpace(body)) > 0 {
			r.body = body
		}
		return r, err
	}
	events := wire.NewEventReader(response.Body, wire.Limits{Bytes: maxMessage})
	defer events.Release()
	for {
		event, err := events.Next()
		switch {
		case errors.Is(err, io.EOF):
			return r, nil
		case err != nil:
			event.Data.Release()
			return r, err
		case wire.Trusted(event.Data.B).Get("method").Exists():
			interim(event.Data.B)
		default:
			r.body = bytes.Clone(event.Data.B)
		}
		event.Data.Release()
	}
}

func (b *bridge) headers(m wire.Value) http.Header {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	set := func(name, value string) {
		if value != "" {
			header.Set(name, value)
		}
	}
	if b.token != "" {
		set("Authorization", "Bearer "+b.token)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	method := m.Get("method").Text()
	params := m.Get("params")
	if versionOf(m) == "" {
		if method != string(mcp.MethodInitialize) {
			set(mcp.HeaderSessionID, b.session)
			set(mcp.HeaderProtocolVersion, b.version)
		}
		return header
	}
	set(relay.HeaderContext, b.contextName)
	name := cmp.Or(params.Get("name").Text(), params.Get("uri").Text(), params.Get("taskId").Text())
	for key, value := range map[string]string{
		mcp.HeaderProtocolVersion: versionOf(m),
		mcp.HeaderMethod:          method,
		mcp.HeaderName:            name,
	} {
		encoded, _ := mcp.EncodeHeaderValue(value)
		set(key, encoded)
	}
	if tool := b.tools[name]; tool != nil && method == string(mcp.MethodToolsCall) {
		for key, value := range mcp.GenerateParamHeaders(tool, params.Raw()) {
			header.Set(key, value)
		}
	}
	return header
}

// readHeaderParams reads which arguments go into headers too, which a client on stdio has no reason to know.
func (b *bridge) readHeaderParams(ctx context.Context, call wire.Value) bool {
	params := wire.Trusted([]byte("{}"))
	params.Set("_meta", call.Get("params").Get("_meta").Raw())
	r, _ := b.post(ctx, wire.Request([]byte("0"), string(mcp.MethodToolsList), params.Raw()), func() {}, func([]byte) {})
	tools := map[string]*mcp.Tool{}
	for tool := range wire.Trusted(r.body).Get("result").Get("tools").Children() {
		if schema := tool.Get("inputSchema"); bytes.Contains(schema.Raw(), []byte("x-mcp-header")) {
			// mcp-go reads nothing from a schema that has a boolean among its properties.
			schema.Get("properties").DeleteFunc(func(property wire.Value) bool { return !property.IsObject() })
			tools[tool.Get("name").Text()] = &mcp.Tool{RawInputSchema: schema.Copy()}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tools = tools
	return len(tools) > 0
}

// setSession takes up the session that initialize has returned, and reports whether it is the first.
func (b *bridge) setSession(initRequest []byte, r reply) (first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.session != "" {
		first = b.initRequest == nil
		b.initRequest = initRequest
		b.session = r.session
		b.version = wire.Trusted(r.body).Get("result").Get("protocolVersion").Text()
	}
	return first
}

// renew replaces a session that the gateway has lost, since a client on stdio would never shake hands again.
func (b *bridge) renew(ctx context.Context, lost string) bool {
	b.renewMu.Lock()
	defer b.renewMu.Unlock()
	b.mu.Lock()
	initRequest, session := b.initRequest, b.session
	b.mu.Unlock()
	if session != lost {
		return true
	}
	r, _ := b.post(ctx, initRequest, func() {}, b.write)
	b.setSession(initRequest, r)
	if r.session != "" {
		_, _ = b.post(ctx, wire.Request(nil, string(mcp.MethodNotificationInitialized), nil), func() {}, b.write)
	}
	return r.session != ""
}

// listen keeps a legacy session's stream open.
func (b *bridge) listen(ctx context.Context) {
	const longest = 10 * time.Second
	for wait := pause; ; wait = min(2*wait, longest) {
		r, _ := b.do(ctx, http.MethodGet, nil, b.write)
		if r.status == http.StatusOK || (r.lostSession != "" && b.renew(ctx, r.lostSession)) {
			wait = pause
		}
		if r.status == http.StatusMethodNotAllowed || !task.Sleep(ctx, wait) {
			return
		}
	}
}

func (b *bridge) endSession() {
	b.mu.Lock()
	session := b.session
	b.mu.Unlock()
	if session != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = b.do(ctx, http.MethodDelete, nil, b.write) // the session expires otherwise
	}
}
