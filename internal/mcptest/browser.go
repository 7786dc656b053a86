package mcptest

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
)

// Browser keeps cookies and follows redirects, and is its User at any Provider.
type Browser struct {
	User string
	// StopAt, if set, is a path that it does not follow a redirect to.
	StopAt string

	t      testing.TB
	client *http.Client
}

// Page is where a Browser ended.
type Page struct {
	Status int
	Header http.Header
	Body   string
}

// NewBrowser has no cookies yet.
func NewBrowser(t testing.TB, user string) *Browser {
	b := &Browser{User: user, t: t}
	jar, _ := cookiejar.New(nil)
	b.client = &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(r *http.Request, _ []*http.Request) error {
			if r.URL.Path == "/authorize" {
				r.URL.RawQuery += "&user=" + url.QueryEscape(b.User)
			}
			if r.URL.Path == b.StopAt {
				return http.ErrUseLastResponse
			}
			return nil
		}}
	return b
}

// Open gets an address.
func (b *Browser) Open(address string) Page { return b.do(http.MethodGet, address, nil) }

// Submit posts a form. Headers come in pairs.
func (b *Browser) Submit(address string, form url.Values, headers ...string) Page {
	return b.do(http.MethodPost, address, form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func (b *Browser) do(method, address string, form url.Values, headers ...string) Page {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, address, strings.NewReader(form.Encode()))
	if err != nil {
		b.t.Fatal(err)
	}
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := b.client.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return Page{response.StatusCode, response.Header, string(body)}
}
