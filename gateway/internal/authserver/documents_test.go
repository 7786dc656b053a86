package authserver

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// serveDocuments returns documents that may reach one loopback server, on which ID in a body stands for its own URL.
func serveDocuments(t *testing.T, cacheControl, body string) (_ *documents, _ client, fetches *atomic.Int32) {
	fetches = new(atomic.Int32)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		if body == "moved" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
			return
		}
		w.Header().Set("Cache-Control", cacheControl)
		fmt.Fprint(w, strings.ReplaceAll(body, "ID", "https://"+r.Host+r.URL.Path))
	}))
	t.Cleanup(server.Close)
	d := newDocuments()
	d.http.Transport = server.Client().Transport
	id := server.URL + "/client.json"
	return d, client{id: id, documentHost: documentHost(id)}, fetches
}

const validMembers = `"client_id":"ID","client_name":"App","redirect_uris":["http://localhost/callback"]`

func TestWhichDocumentsDescribeAClient(t *testing.T) {
	t.Parallel()
	const signs = `,"token_endpoint_auth_method":"private_key_jwt"`
	for _, c := range []struct{ body, want string }{
		{`{` + validMembers + `}`, "App"},
		{`{` + validMembers + signs + `,"token_endpoint_auth_methods_supported":["private_key_jwt","none"]}`, "App"},
		{`{` + validMembers + signs + `}`, "does not offer"},
		{`{"client_id":"ID/other","redirect_uris":["http://localhost/callback"]}`, "not its URL"},
		{`{"client_id":"ID"}`, "no redirect_uris"},
		{`{` + validMembers + `,"x":"` + strings.Repeat("x", maxDocumentSize) + `"}`, "larger than"},
		{`<html>`, "not a JSON object"},
		{"moved", "answered 302"},
	} {
		d, unknown, _ := serveDocuments(t, "", c.body)
		described, err := d.describe(t.Context(), unknown)
		if got := fmt.Sprint(described.name, err); !strings.Contains(got, c.want) {
			t.Errorf("%.80s: got %s, want %s", c.body, got, c.want)
		}
	}
}

func TestDocumentsAreCachedAndTheirFetchesBounded(t *testing.T) {
	t.Parallel()
	for cacheControl, want := range map[string]int32{"": 1, "public, max-age=60": 1, "no-store": fetchesPerHost} {
		d, c, fetches := serveDocuments(t, cacheControl, `{`+validMembers+`}`)
		for range 2 * fetchesPerHost {
			if _, err := d.describe(t.Context(), c); err != nil {
				t.Fatalf("%q: %v", cacheControl, err)
			}
		}
		if got := fetches.Load(); got != want {
			t.Errorf("%q: %d fetches, want %d", cacheControl, got, want)
		}
		c.id += "2"
		if _, err := d.describe(t.Context(), c); (err != nil) != (want == fetchesPerHost) {
			t.Errorf("%q: another client of that host got %v", cacheControl, err)
		}
	}
}
