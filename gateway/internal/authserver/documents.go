package authserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/internal/tally"
	"github.com/mcpgateway/mcp-gateway/internal/guarded"
	"github.com/mcpgateway/mcp-gateway/internal/redirect"
)

// This file fetches client ID metadata documents. Anyone can name one, so every fetch is bounded.

const (
	maxDocumentSize  = 16 << 10
	maxDocuments     = 500
	documentTimeout  = 5 * time.Second
	fetchesPerHost   = 30 // in a minute
	fetchesPerMinute = 120

	defaultDocumentAge = 5 * time.Minute
	maxDocumentAge     = 24 * time.Hour
)

// documents fetches and caches clients' metadata.
type documents struct {
	http  *http.Client
	rates tally.SlidingWindow

	mu     sync.Mutex
	cached map[string]cachedDocument
}

type cachedDocument struct {
	client     client
	fetched    time.Time
	freshUntil time.Time
}

func newDocuments() *documents {
	return &documents{http: guarded.NewPublicClient(), cached: map[string]cachedDocument{}}
}

// documentHost returns "" unless the id is the URL of a metadata document.
func documentHost(id string) string {
	u, err := url.Parse(id)
	if err != nil || u.Scheme != "https" || redirect.Check(id) != nil || strings.Trim(u.Path, "/") == "" ||
		slices.Contains(strings.Split(u.Path, "/"), ".") {
		return ""
	}
	return u.Host
}

// describe fills in a client from its document.
func (d *documents) describe(ctx context.Context, c client) (client, error) {
	d.mu.Lock()
	known := d.cached[c.id]
	d.mu.Unlock()
	if time.Now().Before(known.freshUntil) {
		return known.client, nil
	}
	if wait := d.takeFetch(c.documentHost); wait > 0 {
		// A flood of other ids must not lock out a client that is known.
		if time.Since(known.fetched) < maxDocumentAge {
			return known.client, nil
		}
		return client{}, tooMany("requests for clients' metadata documents", wait)
	}
	metadata, freshFor, err := d.fetch(ctx, c.id)
	if err != nil {
		return client{}, err
	}
	c.name = shortName(metadata.Name)
	c.redirectURIs = metadata.RedirectURIs
	d.remember(cachedDocument{client: c, fetched: time.Now(), freshUntil: time.Now().Add(freshFor)})
	return c, nil
}

// takeFetch counts the total first, which also bounds how many hosts are counted.
func (d *documents) takeFetch(host string) (wait time.Duration) {
	if wait := d.rates.Take("all", "", fetchesPerMinute); wait > 0 {
		return wait
	}
	return d.rates.Take("host", strings.ToLower(host), fetchesPerHost)
}

func (d *documents) remember(document cachedDocument) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id := range d.cached {
		if len(d.cached) < maxDocuments {
			break
		}
		delete(d.cached, id)
	}
	d.cached[document.client.id] = document
}

// unreachableError is a failure to connect. Its cause would tell a stranger about the gateway's network.
type unreachableError struct{ error }

func (d *documents) fetch(ctx context.Context, id string) (_ clientMetadata, freshFor time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, id, nil)
	if err != nil {
		return clientMetadata{}, 0, unreachableError{err}
	}
	response, err := d.http.Do(request)
	if errors.Is(err, guarded.ErrPrivate) {
		err = fmt.Errorf("%s is not fetched, because %w", id, guarded.ErrPrivate) // no setting of an upstream's applies here
	}
	if err != nil {
		return clientMetadata{}, 0, unreachableError{err}
	}
	defer response.Body.Close()
	metadata, err := readDocument(response, id)
	if err != nil {
		return clientMetadata{}, 0, refusal("invalid_client", "the client's metadata document %v", err)
	}
	return metadata, freshness(response.Header), nil
}

func readDocument(response *http.Response, id string) (clientMetadata, error) {
	if response.StatusCode != http.StatusOK {
		return clientMetadata{}, fmt.Errorf("is not at its URL, which answered %d", response.StatusCode)
	}
	var document struct {
		clientMetadata
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentSize+1))
	switch {
	case len(body) > maxDocumentSize:
		return clientMetadata{}, errors.New("is larger than 16 KiB")
	case err != nil || json.Unmarshal(body, &document) != nil:
		return clientMetadata{}, errors.New("is not a JSON object of client metadata")
	case document.ClientID != id:
		return clientMetadata{}, errors.New("has a client_id that is not its URL")
	case len(document.RedirectURIs) == 0:
		return clientMetadata{}, errors.New("has no redirect_uris")
	case document.AuthMethod != "" && document.AuthMethod != authNone && !slices.Contains(document.AuthMethods, authNone):
		return clientMetadata{}, errors.New("does not offer the token_endpoint_auth_method none, which is the one that the gateway takes")
	}
	return document.clientMetadata, nil
}

// freshness is how long a response may be used without asking again.
func freshness(header http.Header) time.Duration {
	freshFor := defaultDocumentAge
	for directive := range strings.SplitSeq(strings.ToLower(header.Get("Cache-Control")), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			seconds, _ := strconv.ParseInt(value, 10, 32)
			freshFor = min(time.Duration(seconds)*time.Second, maxDocumentAge)
		}
	}
	return freshFor
}
