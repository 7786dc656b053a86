package oauth

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/config"
)

func TestWhereMetadataMayLead(t *testing.T) {
	const outside, inside, here = "203.0.113.7", "10.0.0.7", "127.0.0.1"
	for _, c := range []struct {
		upstream, scheme, to   string
		allowPrivate, admitted bool
	}{
		{outside, "https", outside, false, true},
		{outside, "http", outside, true, false},
		{outside, "https", inside, false, false},
		{outside, "https", inside, true, true},
		{outside, "https", "::ffff:127.0.0.1", false, false},
		{outside, "https", "64:ff9b::a00:7", false, false},
		{outside, "https", "0.0.0.0", false, false},
		{outside, "https", "100.64.0.1", false, false},
		{outside, "http", here, true, false},
		{inside, "https", inside, false, true},
		{inside, "http", inside, false, false},
		{inside, "https", "169.254.0.7", false, false},
		{here, "http", here, false, true},
		{here, "http", inside, false, false},
		{here, "file", here, true, false},
	} {
		b := boundary{reachOf(netip.MustParseAddr(c.upstream)), c.allowPrivate}
		if err := b.admits(c.scheme, reachOf(netip.MustParseAddr(c.to))); (err == nil) != c.admitted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestTheAddressIsCheckedAsItIsDialled(t *testing.T) {
	var reached atomic.Int32
	local := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer local.Close()
	// The resolver says that every name is public; the dialler finds otherwise.
	for answer, want := range map[string]int32{"203.0.113.7": 0, "127.0.0.1": 1} {
		n := network{config.Server{URL: "https://upstream.test/mcp", SSLVerify: "true"}, func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(answer)}, nil
		}}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.Replace(local.URL, "127.0.0.1", "localhost", 1), nil)
		if response, err := n.RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
		if got := reached.Swap(0); got != want {
			t.Errorf("with an upstream at %s, %d requests arrived", answer, got)
		}
	}
}
