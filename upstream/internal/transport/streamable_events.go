package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// drainTimeout is how long a stream may stay open after its response and still have its connection reused.
	drainTimeout = 500 * time.Millisecond
	// resumeDelay is the wait before resuming a stream whose server named none.
	resumeDelay = 250 * time.Millisecond
	// maxResumeAttempts in a row give a stream up.
	maxResumeAttempts = 3
)

// StreamPosition is how far a stream has been read, so that it can be resumed.
type StreamPosition struct {
	lastID string
	// Retry is the wait that the server asked for.
	Retry time.Duration
}

// readEvents reads a request's stream up to its response. An old upstream's
// stream that drops is resumed, which sends nothing again.
func (s *Streamable) readEvents(ctx *task.Scope, response *http.Response, request *Request) (*wire.Message, error) {
	modern := mcp.IsModernProtocol(response.Request.Header.Get(mcp.HeaderProtocolVersion))
	at := StreamPosition{Retry: resumeDelay}
	for {
		answer, err := s.readUntilResponse(ctx, response.Body, request, &at)
		if answer != nil {
			s.drainInBackground(response, ctx)
			return answer, nil
		}
		_ = response.Body.Close()
		if failure := Details(err); !modern && at.lastID != "" && failure.Reason == fault.Unavailable {
			if response, err = s.resume(ctx, request.From, &at); err == nil {
				continue
			}
		}
		ctx.Cancel(nil)
		return nil, err
	}
}

// readUntilResponse reads events until the request's response or the stream's end.
func (s *Streamable) readUntilResponse(ctx context.Context, body io.Reader, request *Request, at *StreamPosition) (*wire.Message, error) {
	events := wire.NewEventReader(body, s.endpoint.limits)
	events.LastID, events.Retry = at.lastID, at.Retry
	defer func() {
		at.lastID, at.Retry = events.LastID, events.Retry
		events.Release()
	}()
	var garbled error
	for {
		event, err := events.Next()
		if err != nil {
			event.Data.Release()
			if garbled != nil && errors.Is(err, io.EOF) {
				return nil, badReply(garbled)
			}
			return nil, networkFailure(ctx, err)
		}
		if event.Name != "" {
			event.Data.Release()
			continue
		}
		answer, err := s.dispatch(event.Data, request)
		if answer != nil {
			return answer, nil
		}
		if err != nil {
			garbled = err
		}
	}
}

// drainInBackground reads the rest of a stream in the background: closing it early would close its connection.
func (s *Streamable) drainInBackground(response *http.Response, life *task.Scope) {
	if http1.Ended(response.Body) {
		life.Cancel(nil)
		return
	}
	life.Detach() // from the caller, who has the response and is leaving
	finish := func(context.Context) {
		timer := time.AfterFunc(drainTimeout, func() { life.Cancel(nil) })
		_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
		timer.Stop()
		_ = response.Body.Close()
		life.Cancel(nil)
	}
	if !s.goroutines.Go(finish) {
		finish(s.Context())
	}
}

func (s *Streamable) resume(ctx context.Context, from relay.Client, at *StreamPosition) (response *http.Response, err error) {
	for range maxResumeAttempts {
		if !task.Sleep(ctx, max(at.Retry, 10*time.Millisecond)) {
			return nil, connectionError(context.Cause(ctx))
		}
		if response, err = s.openEventStream(ctx, from, at); err == nil {
			return response, nil
		}
		if Details(err).Status/100 == 4 {
			break
		}
	}
	// Whatever the refusal says, it is about the GET: the request itself was sent.
	return nil, connectionError(fmt.Errorf("its reply was cut off and could not be resumed: %s", err.Error()))
}

// ErrNoStream means that the upstream offers no stream outside its responses.
var ErrNoStream = errors.New("it offers no event stream")

func (s *Streamable) openEventStream(ctx context.Context, from relay.Client, at *StreamPosition) (*http.Response, error) {
	o := s.newRequest(http.MethodGet, from, nil, nil)
	o.header.Set("Accept", "text/event-stream")
	if at.lastID != "" && httpguts.ValidHeaderFieldValue(at.lastID) {
		o.header.Set(mcp.HeaderLastEventID, at.lastID)
	}
	response, err := s.endpoint.do(ctx, o)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode/100 != 2:
		_, err = s.classifyErrorResponse(response, 0)
		return nil, err
	case mediaType(response) != "text/event-stream":
		discard(response)
		return nil, ErrNoStream
	}
	return response, nil
}

// Listen implements Listener.
func (s *Streamable) Listen(ctx context.Context, at *StreamPosition, opened func()) error {
	response, err := s.openEventStream(ctx, s.owner(), at)
	if err != nil {
		if Details(err).Status != 0 {
			at.lastID = "" // it may be the position that was refused
		}
		return err
	}
	defer response.Body.Close()
	opened()
	_, err = s.readUntilResponse(ctx, response.Body, &Request{OnMessage: s.unsolicited}, at)
	return err
}
