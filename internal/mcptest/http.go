package mcptest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Interceptor sees an HTTP request before the server does, and reports whether it has answered.
type Interceptor func(w http.ResponseWriter, r *http.Request, m Message) bool

type httpServer struct {
	test        *httptest.Server
	sse         bool
	intercept   atomic.Pointer[Interceptor]
	connections atomic.Int64
	// down refuses to serve without giving up the port, which another test could take.
	down    atomic.Bool
	serving sync.WaitGroup
}

// Start serves over the given transport, "http", "sse" or "stdio", until the test ends.
func Start(t testing.TB, transport string, options Options) *Server {
	t.Helper()
	if transport == "stdio" {
		return child(t, options)
	}
	s, test := Unstarted(t, transport, options)
	test.Start()
	s.URL = test.URL + "/mcp"
	s.Config = "url: " + JSON(s.URL)
	return s
}

// Unstarted returns a server whose listener the test starts, as it must for TLS.
func Unstarted(t testing.TB, transport string, options Options) (*Server, *httptest.Server) {
	s := newServer(withJournal(t, options))
	s.http = &httpServer{test: httptest.NewUnstartedServer(s), sse: transport == "sse"}
	s.http.test.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.http.connections.Add(1)
		}
	}
	t.Cleanup(s.Close)
	return s, s.http.test
}

// Close stops the server for good.
func (s *Server) Close() {
	s.Crash()
	s.http.test.Close()
	s.http.serving.Wait()
}

// Intercept sets, or with nil removes, the Interceptor.
func (s *Server) Intercept(f Interceptor) { s.http.intercept.Store(&f) }

// Connections counts the TCP connections that the server has accepted.
func (s *Server) Connections() int { return int(s.http.connections.Load()) }

// Crash drops every connection, forgets every session, and drops new connections until Restart.
func (s *Server) Crash() {
	s.http.down.Store(true)
	s.Forget()
	s.http.test.CloseClientConnections()
}

// Restart ends a Crash.
func (s *Server) Restart() { s.http.down.Store(false) }

// Forget forgets every session.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		for _, cancel := range session.running {
			cancel()
		}
	}
	clear(s.sessions)
}

// Sessions counts the open sessions.
func (s *Server) Sessions() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sessions)
}

// Sever closes a request's connection with no more said.
func Sever(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.Close()
	}
}

// responder writes one HTTP response, for any goroutine.
type responder struct {
	w      http.ResponseWriter
	mu     sync.Mutex
	events bool
	done   bool
}

func (o *responder) write(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.done {
		return
	}
	o.events = o.events || At(text, "method") != ""
	if !o.events {
		o.w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(o.w, text)
		return
	}
	if !strings.HasPrefix(text, "event:") && !strings.HasPrefix(text, ":") {
		text = "data: " + strings.ReplaceAll(text, "\n", "\ndata: ")
	}
	o.w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(o.w, text+"\n\n")
	_ = http.NewResponseController(o.w).Flush()
}

func (o *responder) sever(partial string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.done {
		return
	}
	o.done = true
	if partial != "" {
		o.w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(o.w, "data: "+partial)
		_ = http.NewResponseController(o.w).Flush()
	}
	Sever(o.w)
}

func (o *responder) finish() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.done = true
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || s.http.down.Load() {
		Sever(w)
		return
	}
	out := &responder{w: w, events: s.options.Events || r.Method == http.MethodGet}
	defer out.finish()
	in := request{ctx: r.Context(), body: string(body), send: out.write, sever: out.sever}
	_ = json.Unmarshal(body, &in.Message)
	if f := s.http.intercept.Load(); f != nil && *f != nil && (*f)(w, r, in.Message) {
		return
	}
	if strings.Contains(in.body, `"then":"500"`) {
		http.Error(w, "these arguments hit a bug", http.StatusInternalServerError)
		return
	}
	id := r.Header.Get("Mcp-Session-Id") + r.URL.Query().Get("session")
	s.mu.Lock()
	in.session = s.sessions[id]
	s.mu.Unlock()
	switch {
	case s.http.sse && r.Method == http.MethodGet:
		s.serveSSE(r, out)
		return
	case s.http.sse && id == "":
		http.Error(w, "only GET", http.StatusMethodNotAllowed)
		return
	case s.options.Modern && !s.http.sse:
		in.session = &session{running: map[string]context.CancelFunc{}}
	case in.Method == "initialize" && !s.http.sse:
		in.session = s.newSession(rand.Text())
		w.Header().Set("Mcp-Session-Id", in.session.id)
	case id == "":
		http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"not initialized"}}`,
			http.StatusBadRequest)
		return
	case in.session == nil:
		http.Error(w, "no such session", http.StatusNotFound)
		return
	}
	s.record(Entry{Session: in.session.id, Header: r.Header, Body: in.body})
	s.serveInSession(r, in, out)
}

func (s *Server) serveInSession(r *http.Request, in request, out *responder) {
	switch {
	case r.Method == http.MethodGet:
		defer s.attach(&stream{session: in.session, send: out.write}, ": open")()
		<-r.Context().Done()
	case r.Method == http.MethodDelete:
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, in.session.id)
	case s.http.sse:
		out.w.WriteHeader(http.StatusAccepted)
		in.ctx = in.session.pipe.ctx
		in.send = in.session.pipe.send
		in.sever = in.session.pipe.sever
		s.http.serving.Go(func() { s.receive(in) })
	default:
		if in.Method == "" || in.ID == nil {
			out.w.WriteHeader(http.StatusAccepted)
		}
		s.receive(in)
		if s.options.Modern && r.Context().Err() != nil {
			s.record(Entry{Body: fmt.Sprintf(`{"method":"(disconnected)","params":{"requestId":%s}}`, in.ID)})
		}
	}
}

func (s *Server) serveSSE(r *http.Request, out *responder) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	session := s.newSession(rand.Text())
	s.mu.Lock()
	session.pipe = request{ctx: ctx, send: out.write, sever: func(partial string) {
		out.sever(partial)
		cancel()
	}}
	s.mu.Unlock()
	defer s.attach(&stream{session: session, send: out.write}, "event: endpoint\ndata: /mcp?session="+session.id)()
	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session.id)
}
