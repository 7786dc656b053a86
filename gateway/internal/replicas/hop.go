package replicas

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/http1"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// Header makes a request a hop. It is sealed for the one replica that it is meant for.
	Header     = "Mcp-Gateway-Hop"
	hopPurpose = "hop/1"
	// NewsPath is where a replica takes what another has to tell them all.
	NewsPath = "/replicas/news"

	// dialTimeout outlasts one lost SYN, since an owner that is not reached loses its leases.
	dialTimeout = 2500 * time.Millisecond
	newsTimeout = 2 * time.Second
	// hopLife allows for clocks that differ.
	hopLife = 5 * time.Minute
)

// Hop is what travels sealed. The client's credential does, so that whoever has taken over a dead replica's address learns nothing.
type Hop struct {
	Authorization string `json:"a,omitempty"`
	// Leased is set if the request could go to another owner, should this one be leaving.
	Leased bool `json:"l,omitempty"`
	// For NewsPath, either Lease asks who owns one, or there is News.
	Lease string          `json:"o,omitempty"`
	News  json.RawMessage `json:"n,omitempty"`
}

// ErrUnreached means that the replica did not take the request.
var ErrUnreached = errors.New("the replica was not reached")

func (s *Set) newTransport() *http.Transport {
	// Replicas are dialled by address, which their certificates do not name. Their records vouch for those instead.
	known := func(state tls.ConnectionState) error {
		sum := sha256.Sum256(state.PeerCertificates[0].Raw)
		serves := func(r Replica) bool {
			return slices.ContainsFunc(r.Certificates, func(c []byte) bool { return bytes.Equal(c, sum[:]) })
		}
		if !slices.ContainsFunc(s.All(), serves) {
			s.Beat() // it may have just been renewed
		}
		if !slices.ContainsFunc(s.All(), serves) {
			return errors.New("its certificate is no replica's")
		}
		return nil
	}
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: newsTimeout,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: known},
		MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
	}
}

// Send makes a request, whose URL has only a path, of another replica. Unless the error is ErrUnreached, it may have run.
func (s *Set) Send(to *Replica, request *http.Request, hop Hop) (*http.Response, error) {
	if request.URL.Scheme, request.URL.Host = "http", to.Address; to.Certificates != nil {
		request.URL.Scheme = "https"
	}
	request.Header.Set(Header, s.sealer().Seal(wire.Encode(hop), time.Now().Add(hopLife), hopPurpose, to.ID))
	var connected atomic.Bool
	ctx := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	response, err := http1.SendOnce(s.transport, request.WithContext(ctx))
	switch {
	case err == nil && response.StatusCode != http.StatusMisdirectedRequest:
		return response, nil
	case err == nil:
		_ = response.Body.Close()
		if response.Header.Get(Header) == leaving {
			s.noteLeaving(to.ID)
			return nil, ErrUnreached
		}
		err = errors.New("another process is at its address")
	case connected.Load() || ctx.Err() != nil:
		return nil, err
	}
	if s.shun(to.ID); !to.Leaving {
		s.log.Warn("a replica cannot be reached; if it is running, check store.advertise and the network policy", "address", to.Address, "cause", err)
	}
	return nil, fmt.Errorf("%w: %w", ErrUnreached, err)
}

const leaving = "leaving"

func (s *Set) noteLeaving(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.members[id]; m != nil {
		m.Leaving = true
	}
}

// Accept opens a request's hop. It returns false if it has turned the request away.
func (s *Set) Accept(w http.ResponseWriter, r *http.Request) (hop Hop, ok bool) {
	plain, _, _ := s.sealer().Open(r.Header.Get(Header), hopPurpose, s.ID)
	if ok = json.Unmarshal(plain, &hop) == nil; ok && hop.Leased && s.able(s.ID) == nil {
		w.Header().Set(Header, leaving)
		ok = false
	}
	if !ok {
		w.WriteHeader(http.StatusMisdirectedRequest)
	}
	return hop, ok
}

// ServeNews serves NewsPath.
func (s *Set) ServeNews(hear func(ctx context.Context, news []byte)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if hop, ok := s.Accept(w, r); ok && hop.Lease != "" {
			_, _ = io.WriteString(w, s.knownOwner(hop.Lease))
		} else if ok {
			hear(r.Context(), hop.News)
		}
	}
}

// Tell gives every other replica some news, and waits a little for them to have acted on it.
func (s *Set) Tell(news []byte) { s.tell(Hop{News: news}) }

// tell returns what each has answered, or "".
func (s *Set) tell(hop Hop) []string {
	ctx, cancel := context.WithTimeout(s.tasks.Context(), newsTimeout)
	defer cancel()
	others := slices.DeleteFunc(s.All(), func(r Replica) bool { return r.ID == s.ID })
	answers := make([]string, len(others))
	var telling sync.WaitGroup
	for i, to := range others {
		telling.Go(func() {
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, NewsPath, nil)
			request.Host = "localhost" // which every Host check admits
			if response, err := s.Send(&to, request, hop); err == nil {
				answer, _ := io.ReadAll(io.LimitReader(response.Body, 64))
				answers[i], _ = string(answer), response.Body.Close()
			}
		})
	}
	telling.Wait()
	return answers
}
