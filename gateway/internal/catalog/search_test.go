package catalog

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func listingOf(tools ...string) *Listing {
	l := new(Listing)
	for _, tool := range tools {
		name := wire.Trusted([]byte(tool)).Get("name").Text()
		l.entries = append(l.entries, (&Entry{Name: name, UpstreamName: name, modern: []byte(tool), exact: true}).derive())
	}
	return l
}

func TestASearchRanksByNamesDescriptionsAndParameters(t *testing.T) {
	l := listingOf(append(mcptest.ManyTools(1000), `{"name":"listDirectory"}`, `{"name":"a","description":"天気を調べる"}`, `{"name":"b","inputSchema":{"properties":{"zipCode":{}}}}`)...)
	for query, want := range map[string]string{
		"deleting the invoices of team 7": "delete_invoice_7", "DIRECTORIES": "listDirectory", "天気": "a", "zip code": "b", "get_alert_3": "get_alert_3", "a": "a",
	} {
		if found := l.Search(query, 3); len(found) == 0 || len(found) > 3 || found[0].Name != want {
			t.Errorf("%s: %v", query, found)
		}
	}
	if found := l.Search("zebra", 3); len(found) > 0 {
		t.Errorf("a word that no tool has: %v", found)
	}
}

func BenchmarkSearchOf1000Tools(b *testing.B) {
	l := listingOf(mcptest.ManyTools(1000)...)
	l.Search("warm", 1)
	for b.Loop() {
		l.Search("update the contract record of a customer team", 5)
	}
}
