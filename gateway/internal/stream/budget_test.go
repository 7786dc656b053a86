package stream

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestBacklogsCountAgainstTheirCallersShare(t *testing.T) {
	budget := new(wire.Budget)
	budget.SetLimit(2 << 20)
	stalled := make(chan struct{})
	open := func(caller string) *Stream {
		s := New(&client{ResponseRecorder: httptest.NewRecorder(), stalled: stalled}, Accepts{true, true})
		s.ChargeTo(budget, caller)
		return s
	}
	message := bytes.Repeat([]byte("1"), 100_000)
	streams, queued := []*Stream{open("heavy"), open("heavy"), open("light")}, 0
	for range 30 {
		for _, s := range streams[:2] {
			if s.Send(message) {
				queued += len(message)
			}
		}
	}
	// What the first stream to be ended had queued makes room for the other.
	if queued < 1<<20 || queued > 4<<20 {
		t.Errorf("%d bytes were queued under a budget of 2 MiB", queued)
	}
	if !streams[2].Send(bytes.Repeat(message, 4)) {
		t.Error("another caller's message was refused")
	}
	close(stalled)
	for _, s := range streams {
		s.Close()
	}
	if used := budget.Used(); used != 0 {
		t.Errorf("%d bytes are still charged", used)
	}
}

func TestALongEventIsFlattenedWithoutChangingItsPieces(t *testing.T) {
	text := "[\r\n" + strings.Repeat("1,\n", 200_000) + "1]"
	piece, recorder := []byte(text), httptest.NewRecorder()
	New(recorder, Accepts{Events: true}).Finish(http.StatusOK, piece)
	if got := recorder.Body.Bytes(); !bytes.Equal(got, wire.AppendEvent(nil, []byte(text))) || string(piece) != text {
		t.Errorf("the event starts %.40q, and the piece %.40q", got, piece)
	}
}

func TestABatchIsWholeWhenAnswersWereSentAhead(t *testing.T) {
	for accepts, want := range map[Accepts]string{
		{JSON: true}: "[1,2,3,4]",
		{true, true}: "event: message\ndata: 1\n\nevent: message\ndata: 2\n\nevent: message\ndata: [3,4]\n\n",
	} {
		recorder := httptest.NewRecorder()
		s := New(recorder, accepts)
		s.SendAhead([][]byte{[]byte("1")})
		s.SendAhead([][]byte{[]byte("2")})
		s.Finish(http.StatusOK, s.RestOfBatch([][][]byte{{[]byte("3")}, {[]byte("4")}})...)
		if got := recorder.Body.String(); got != want {
			t.Errorf("%+v: %q, want %q", accepts, got, want)
		}
	}
}

// deafClient takes nothing, and its write ends only with a deadline in the past.
type deafClient struct {
	*httptest.ResponseRecorder
	expired chan struct{}
}

func (c *deafClient) Write([]byte) (int, error) {
	<-c.expired
	return 0, os.ErrDeadlineExceeded
}

func (c *deafClient) SetWriteDeadline(deadline time.Time) error {
	if !deadline.IsZero() && deadline.Before(time.Now()) {
		close(c.expired)
	}
	return nil
}

func TestAStalledBacklogIsEvictedForAReplyThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := new(wire.Budget)
		budget.SetLimit(1 << 20)
		s := New(&deafClient{httptest.NewRecorder(), make(chan struct{})}, Accepts{true, true})
		s.ChargeTo(budget, "deaf")
		broken := false
		s.Open(func() { broken = true })
		synctest.Wait() // the backlog forms behind a write that holds no room itself
		s.Send(make([]byte, 900_000))

		ctx, cancel := context.WithTimeout(t.Context(), 11*time.Second)
		defer cancel()
		limits := wire.Limits{Bytes: 1 << 20, Budget: budget, Payer: wire.Payer{Caller: "other", Context: ctx}}
		for range 2 { // the first takes the overdraft
			if _, err := wire.ReadAll(bytes.NewReader(make([]byte, 400_000)), 400_000, limits); err != nil {
				t.Fatal(err)
			}
		}
		s.Close()
		if !broken {
			t.Error("the stream's owner was not told")
		}
	})
}
