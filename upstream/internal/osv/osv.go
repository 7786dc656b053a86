// Package osv asks the OSV database whether the package that a command would
// download and run is known malware.
package osv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/descriptors"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	timeout    = 10 * time.Second
	verdictTTL = time.Hour
	// failureTTL keeps children that start one after another from each waiting out the timeout.
	failureTTL = 30 * time.Second
	maxReply   = 32 << 20
)

// ErrMalware is in the error for a package with a MAL- advisory.
var ErrMalware = errors.New("is known malware")

// Checker checks one command's packages, and keeps the verdict for an hour.
type Checker struct {
	url      string
	packages []query

	mu      sync.Mutex // held during a check, so that children starting together share the check
	verdict error
	expiry  time.Time
}

type query struct {
	Package struct {
		Name      string `json:"name"`
		Ecosystem string `json:"ecosystem"`
	} `json:"package"`
	Version   string `json:"version,omitempty"`
	PageToken string `json:"page_token,omitempty"`
}

type reply struct {
	Vulns []struct {
		ID        string `json:"id"`
		Withdrawn string `json:"withdrawn"`
	} `json:"vulns"`
	NextPageToken string `json:"next_page_token"`
}

// New returns a Checker for a command. url is the API's base or its query endpoint.
func New(url, command string, args []string) *Checker {
	const path = "/v1/query"
	base := strings.TrimSuffix(strings.TrimRight(url, "/"), path)
	return &Checker{url: base + path, packages: packagesOf(command, args)}
}

// Check returns an error that wraps ErrMalware, another error if there is no verdict, or nil.
func (c *Checker) Check(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.expiry) {
		return c.verdict
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var errs []error
	for _, q := range c.packages {
		errs = append(errs, c.lookUp(ctx, q))
	}
	err := errors.Join(errs...)
	if descriptors.IsShortage(err) && !errors.Is(err, ErrMalware) {
		return err // OSV was not asked, so there is nothing to remember
	}
	ttl := verdictTTL
	if err != nil && !errors.Is(err, ErrMalware) {
		ttl = failureTTL
	}
	c.verdict = err
	c.expiry = time.Now().Add(ttl)
	return err
}

func (c *Checker) lookUp(ctx context.Context, q query) error {
	for {
		page, err := c.post(ctx, q)
		if err != nil {
			return fmt.Errorf("no verdict on %s from OSV: %w", q.Package.Name, err)
		}
		for _, advisory := range page.Vulns {
			if strings.HasPrefix(advisory.ID, "MAL-") && advisory.Withdrawn == "" {
				return fmt.Errorf("the %s package %s %w (OSV advisory %s); "+
					"remove it, or pin a version that the advisory does not cover",
					q.Package.Ecosystem, q.Package.Name, ErrMalware, advisory.ID)
			}
		}
		if page.NextPageToken == "" || page.NextPageToken == q.PageToken {
			return nil
		}
		q.PageToken = page.NextPageToken
	}
}

func (c *Checker) post(ctx context.Context, q query) (page reply, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(wire.Encode(q)))
	if err != nil {
		return page, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	// No redirect is followed: it would lead to a host that the config does not name.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page, fmt.Errorf("HTTP %s", response.Status)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&page)
	return page, err
}
