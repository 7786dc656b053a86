package mcptest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Client speaks to an endpoint in either era, and shows a test every byte.
type Client struct {
	URL    string
	Modern bool
	// Version is what a legacy client asks for; Legacy by default.
	Version      string
	Capabilities string
	Header       http.Header
	// Answer returns the result for a request from the server, or "" to leave it unanswered.
	Answer  func(method, params string) string
	Session string
	// HTTP is the default client's transport unless set.
	HTTP http.RoundTripper

	t      testing.TB
	lastID *atomic.Int64
}

// Response is what came back for one request.
type Response struct {
	Status int
	Header http.Header
	// Body is the JSON-RPC response, and Interim the messages before it.
	Body    string
	Interim []string
	Err     error
}

// Text is a tool result's first text.
func (r Response) Text() string { return TextAt(r.Body, "result", "content", "0", "text") }

// Code is a JSON-RPC error's code, or 0.
func (r Response) Code() int {
	code, _ := strconv.Atoi(At(r.Body, "error", "code"))
	return code
}

// Reason is why the gateway failed the request, or "".
func (r Response) Reason() string {
	return TextAt(r.Body, "result", "_meta", "mcp-gateway/error", "reason") + TextAt(r.Body, "error", "data", "reason")
}

// Connect returns a ready copy of the client; a legacy client has completed its handshake.
func (c Client) Connect(t testing.TB) *Client {
	t.Helper()
	c.t = t
	c.lastID = new(atomic.Int64)
	c.Capabilities = cmp.Or(c.Capabilities, "{}")
	if c.HTTP == nil {
		transport := &http.Transport{MaxIdleConnsPerHost: 64}
		t.Cleanup(transport.CloseIdleConnections)
		c.HTTP = transport
	}
	if c.Modern || c.Session != "" {
		return &c
	}
	r := c.Request("initialize", `{"protocolVersion":"`+cmp.Or(c.Version,
		Legacy)+`","capabilities":`+c.Capabilities+`,"clientInfo":{"name":"t","version":"1"}}`)
	c.Session = r.Header.Get("Mcp-Session-Id")
	if c.Session == "" {
		t.Fatalf("initialize: %+v", r)
	}
	c.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return &c
}

// Encode returns a request with what the client's era adds. id is JSON; "" takes the next number.
func (c *Client) Encode(id, method, params string) string {
	if c.Modern {
		meta := `{"io.modelcontextprotocol/protocolVersion":"` + Modern +
			`","io.modelcontextprotocol/clientCapabilities":` + c.Capabilities + `}`
		if own := At(params, "_meta"); own != "" {
			params = strings.Replace(params, `"_meta":`+own, `"_meta":`+join(own, meta), 1)
		} else {
			params = join(params, `{"_meta":`+meta+`}`)
		}
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`,
		cmp.Or(id, strconv.FormatInt(c.lastID.Add(1), 10)), method, params)
}

// Request sends one request.
func (c *Client) Request(method, params string) Response { return c.Post(c.Encode("", method, params)) }

// Call calls a tool. A modern client with an Answer goes on through the rounds of input.
func (c *Client) Call(name, arguments string) Response {
	params := `{"name":` + JSON(name) + `,"arguments":` + arguments + `}`
	r := c.Request("tools/call", params)
	for c.Answer != nil && TextAt(r.Body, "result", "resultType") == "input_required" {
		r = c.Request("tools/call", join(params, c.Answers(r)))
	}
	return r
}

// Answers returns the members that a retry adds to its params.
func (c *Client) Answers(r Response) string {
	var questions map[string]Message
	_ = json.Unmarshal([]byte(At(r.Body, "result", "inputRequests")), &questions)
	answers := map[string]json.RawMessage{}
	for key, q := range questions {
		answers[key] = json.RawMessage(c.Answer(q.Method, string(q.Params)))
	}
	return `{"inputResponses":` + JSON(answers) + `,"requestState":` + At(r.Body, "result", "requestState") + `}`
}

// Names lists the tools' names.
func (c *Client) Names() (names []string) {
	var list []struct{ Name string }
	_ = json.Unmarshal([]byte(At(c.Request("tools/list", "{}").Body, "result", "tools")), &list)
	for _, tool := range list {
		names = append(names, tool.Name)
	}
	return names
}

// Post sends a body as it is. Headers come in pairs, and an empty value removes one.
func (c *Client) Post(body string, headers ...string) Response {
	return c.Do(context.Background(), http.MethodPost, body, nil, headers...)
}

// Do is Post with any method. Each interim message is also passed to each, as it comes.
func (c *Client) Do(ctx context.Context, method, body string, each func(string), headers ...string) (r Response) {
	response, err := c.send(ctx, method, body, headers)
	if err != nil {
		return Response{Err: err}
	}
	defer response.Body.Close()
	r.Status = response.StatusCode
	r.Header = response.Header
	if response.Header.Get("Content-Type") != "text/event-stream" {
		text, err := io.ReadAll(response.Body)
		r.Body = string(text)
		r.Err = err
		return r
	}
	if each != nil {
		each("")
	}
	lines := bufio.NewReader(response.Body)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return r
		}
		message, isData := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "data: ")
		if !isData {
			continue
		}
		if At(message, "method") == "" {
			r.Body = message
			continue
		}
		r.Interim = append(r.Interim, message)
		if each != nil {
			each(message)
		}
		if id := At(message, "id"); id != "" && c.Answer != nil {
			if answer := c.Answer(TextAt(message, "method"), At(message, "params")); answer != "" {
				c.Post(`{"jsonrpc":"2.0","id":` + id + `,"result":` + answer + `}`)
			}
		}
	}
}

func (c *Client) send(ctx context.Context, method, body string, headers []string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	standard := []string{
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream", "Mcp-Session-Id", c.Session,
	}
	if c.Modern {
		name := TextAt(body, "params", "name") + TextAt(body, "params", "uri") + TextAt(body, "params", "taskId")
		standard = append(standard, "Mcp-Protocol-Version", Modern, "Mcp-Method", TextAt(body, "method"), "Mcp-Name", name)
	}
	for name := range c.Header {
		standard = append(standard, name, c.Header.Get(name))
	}
	for pairs := slices.Concat(standard, headers); len(pairs) > 0; pairs = pairs[2:] {
		request.Header.Set(pairs[0], pairs[1])
		if pairs[1] == "" {
			request.Header.Del(pairs[0])
		}
	}
	request.Host = request.Header.Get("Host")
	return c.HTTP.RoundTrip(request)
}

// Listener is an open stream of notifications.
type Listener struct {
	Stop func()
	// Done is closed when the stream has ended, with Final as its last word.
	Done  chan struct{}
	Final Response

	t     testing.TB
	mu    sync.Mutex
	heard []string
}

// Listen opens a legacy client's GET, or a modern client's subscriptions/listen with the given filter.
func (c *Client) Listen(filter string) *Listener {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	l := &Listener{Done: make(chan struct{}), t: c.t}
	l.Stop = func() {
		cancel()
		<-l.Done
	}
	c.t.Cleanup(l.Stop)
	method := http.MethodGet
	body := ""
	if c.Modern {
		method = http.MethodPost
		body = c.Encode(`"listen"`, "subscriptions/listen", `{"notifications":`+filter+`}`)
	}
	open := make(chan struct{})
	go func() {
		defer close(l.Done)
		l.Final = c.Do(ctx, method, body, func(message string) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.heard = append(l.heard, message)
			if message == "" {
				close(open)
			}
		})
	}()
	select {
	case <-open:
	case <-l.Done:
	}
	return l
}

// Heard returns the messages with this method so far.
func (l *Listener) Heard(method string) (messages []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, message := range l.heard {
		if TextAt(message, "method") == method {
			messages = append(messages, message)
		}
	}
	return messages
}

// Await returns the first message with this method.
func (l *Listener) Await(method string) string {
	l.t.Helper()
	Eventually(l.t, method, func() bool { return len(l.Heard(method)) > 0 })
	return l.Heard(method)[0]
}
