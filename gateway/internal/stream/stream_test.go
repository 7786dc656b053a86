package stream

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// client records when it heard something, and reads nothing while stalled is open.
type client struct {
	*httptest.ResponseRecorder
	heard   []time.Time
	stalled chan struct{}
}

func (c *client) Write(p []byte) (int, error) {
	if c.stalled != nil {
		<-c.stalled
	}
	c.heard = append(c.heard, time.Now())
	return c.ResponseRecorder.Write(p)
}

func TestASilentCallKeepsItsClientAlive(t *testing.T) {
	for _, accepts := range []Accepts{{true, true}, {JSON: true}} {
		synctest.Test(t, func(t *testing.T) {
			c, last := &client{ResponseRecorder: httptest.NewRecorder()}, time.Now()
			s := New(c, accepts)
			s.KeepAlive()
			time.Sleep(90*time.Second + time.Millisecond)
			s.Finish(http.StatusOK, []byte(`{"id":`), []byte(`1}`))
			for _, at := range c.heard {
				if gap := at.Sub(last); gap > 10*time.Second {
					t.Errorf("%+v: silent for %v", accepts, gap)
				}
				last = at
			}
			body, media := c.Body.String(), c.Header().Get("Content-Type")
			if accepts.Events && (media != "text/event-stream" || !strings.HasSuffix(body, "\ndata: {\"id\":1}\n\n")) ||
				!accepts.Events && (media != "application/json" || !json.Valid([]byte(body))) {
				t.Errorf("%s: %q", media, body)
			}
		})
	}
}

func TestAStalledClientLosesProgressButNotItsReply(t *testing.T) {
	c := &client{ResponseRecorder: httptest.NewRecorder(), stalled: make(chan struct{})}
	s := New(c, Accepts{true, true})
	progress, queued := bytes.Repeat([]byte("1"), 1000), 0
	for range 10_000 {
		if s.Notify(progress) {
			queued++
		}
	}
	if asked := s.Send([]byte(`"question"`)); !asked || queued > 2*backlog/len(progress)+2 {
		t.Errorf("%d were queued; the question was: %v", queued, asked)
	}
	close(c.stalled)
	s.Finish(http.StatusOK, []byte(`"reply"`))
	if body := c.Body.String(); !strings.HasSuffix(body, "data: \"question\"\n\nevent: message\ndata: \"reply\"\n\n") {
		t.Errorf("it ends in %q", body[len(body)-100:])
	}
}
