package replicas

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/store"
)

// node is one replica on a loopback port. It answers a forwarded request with its id and the credential that it was given.
type node struct {
	*Set
	server  *httptest.Server
	leaving atomic.Bool
	events  chan Event
}

func startPair(t *testing.T) (a, b *node) {
	db, err := store.OpenBolt(t.TempDir(), func(string, time.Duration, error) {}, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	sealer, _ := seal.New([]string{strings.Repeat("k", 32)})
	start := func() *node {
		mux := http.NewServeMux()
		n := &node{server: httptest.NewServer(mux), events: make(chan Event, 1)}
		n.Set = Join(Options{
			Store:     db,
			Sealer:    func() *seal.Sealer { return sealer },
			Self:      func() Self { return Self{Listen: n.server.Listener.Addr().String(), Leaving: n.leaving.Load()} },
			OnForward: func(error) {},
			Log:       slog.New(slog.DiscardHandler),
		})
		mux.Handle(EventsPath, n.ServeEvents(func(_ context.Context, e Event) { n.events <- e }))
		mux.HandleFunc("/mcp/", func(w http.ResponseWriter, r *http.Request) {
			inClear := r.Header.Get("Authorization") + r.Header.Get("Cookie")
			if forwarded, ok := n.Accept(w, r); ok {
				fmt.Fprintf(w, "%s %v %q %q", n.ID, forwarded, r.Header.Get("Authorization"), inClear)
			}
		})
		t.Cleanup(n.server.Close)
		t.Cleanup(n.Close)
		return n
	}
	a, b = start(), start()
	a.Beat()
	return a, b
}

func (n *node) forward(t *testing.T, to *Replica, leased bool) (string, error) {
	header := http.Header{"Authorization": {"Bearer secret"}, "Cookie": {"c=1"}}
	response, err := n.Forward(t.Context(), to, Request{Method: http.MethodPost, Header: header, Leased: leased})
	if err != nil {
		return "", err
	}
	defer response.Close()
	body, err := io.ReadAll(response)
	return string(body), err
}

func TestALeaseGoesToTheReplicaThatAsksFirst(t *testing.T) {
	a, b := startPair(t)
	if a.Owner("x") != nil || b.Owner("y") != nil {
		t.Fatal("a replica did not take a free lease")
	}
	if x, y := b.Owner("x"), a.Owner("y"); x == nil || x.ID != a.ID || y == nil || y.ID != b.ID {
		t.Errorf("the owners are %v and %v", x, y)
	}
}

func TestAForwardedCredentialTravelsSealedAndOnlyToItsReplica(t *testing.T) {
	a, b := startPair(t)
	to := a.Find(b.ID)
	if got, err := a.forward(t, to, false); got != b.ID+` true "Bearer secret" ""` {
		t.Errorf("the other replica said %s: %v", got, err)
	}
	to.ID = "an earlier process at that address"
	if got, err := a.forward(t, to, false); !errors.Is(err, ErrUnreached) {
		t.Errorf("a request for another replica got %s: %v", got, err)
	}
}

func TestALeavingReplicaGivesUpItsLeasesAndFinishesWhatItHolds(t *testing.T) {
	a, b := startPair(t)
	b.Owner("x")
	owner := a.Owner("x")
	b.leaving.Store(true)
	b.Beat()
	if _, err := a.forward(t, owner, true); !errors.Is(err, ErrUnreached) {
		t.Errorf("new work: %v", err)
	}
	if _, err := a.forward(t, owner, false); err != nil {
		t.Errorf("work that it holds: %v", err)
	}
	if next := a.Owner("x"); next != nil {
		t.Errorf("the lease stayed with %s", next.ID)
	}
}

func TestAnOwnerThatIsNotReachedLosesItsLease(t *testing.T) {
	a, b := startPair(t)
	b.Owner("x")
	b.server.Close()
	if _, err := a.forward(t, a.Owner("x"), true); !errors.Is(err, ErrUnreached) {
		t.Fatal(err)
	}
	if next := a.Owner("x"); next != nil {
		t.Errorf("the lease stayed with %s", next.ID)
	}
}

func TestAnEventReachesTheOthersAndNotItsSender(t *testing.T) {
	a, b := startPair(t)
	sent := Event{Reconnect: "up"}
	a.Broadcast(sent)
	if got := <-b.events; !reflect.DeepEqual(got, sent) || len(a.events) > 0 {
		t.Errorf("the other got %+v, and the sender %d events", got, len(a.events))
	}
}

func TestASingleGatewayOwnsEverythingAndTakesNoHop(t *testing.T) {
	s := Single()
	defer s.Close()
	s.Beat()
	s.Broadcast(Event{Pins: true})
	s.AnnounceLeaving(t.Context())
	s.Sweep()
	if s.Owner("x") != nil || s.Find("other") != nil || len(s.All()) != 1 {
		t.Errorf("it knows of other replicas: %v", s.All())
	}
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
	r.Header.Set(hopHeader, "anything")
	if forwarded, ok := s.Accept(httptest.NewRecorder(), r); forwarded || !ok {
		t.Errorf("a request with the header is forwarded: %v, accepted: %v", forwarded, ok)
	}
}
