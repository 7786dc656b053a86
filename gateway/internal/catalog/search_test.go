package catalog

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func entriesOf(tools ...string) (l []*Entry) {
	for _, tool := range tools {
		name := wire.Trusted([]byte(tool)).Get("name").Text()
		l = append(l, (&Entry{Name: name, UpstreamName: name, modern: []byte(tool), exact: true}).derive())
	}
	return l
}

func TestASearchRanksByNamesDescriptionsAndParameters(t *testing.T) {
	l := entriesOf(append(mcptest.ManyTools(1000), `{"name":"listDirectory"}`, `{"name":"a","description":"天気を調べる"}`, `{"name":"b","inputSchema":{"properties":{"zipCode":{}}}}`)...)
	for query, want := range map[string]string{
		"deleting the invoices of team 7": "delete_invoice_7", "DIRECTORIES": "listDirectory", "天気": "a", "zip code": "b", "get_alert_3": "get_alert_3", "a": "a",
	} {
		if found := search(l, query, 3); len(found) == 0 || len(found) > 3 || found[0].Name != want {
			t.Errorf("%s: %v", query, found)
		}
	}
	if found := search(l, "zebra", 3); len(found) > 0 {
		t.Errorf("a word that no tool has: %v", found)
	}
}

func BenchmarkSearchOf1000Tools(b *testing.B) {
	l := entriesOf(mcptest.ManyTools(1000)...)
	search(l, "warm", 1)
	for b.Loop() {
		search(l, "update the contract record of a customer team", 5)
	}
}
