package endpoint

import (
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/internal/views"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// list answers from encoded bytes, as one page: several clients ignore nextCursor.
func list(x *exchange) answer {
	kind := relay.Tools
	for string(kind.Method()) != x.message.Method {
		kind++
	}
	if x.message.Params.Get("cursor").Text() != "" {
		return badParams("the cursor is not one of this gateway's; its lists have one page")
	}
	if err := x.awaitAllLists(); err != nil {
		return x.fail(err)
	}
	x.snapshot.RefreshLists()
	start, end := []byte(`{"`+kind.Member()+`":[`), []byte("]}")
	if x.client.Modern {
		rest := x.ownResult(struct{}{})
		addCacheHints(rest, x.client.Config())
		end = append([]byte("],"), rest.Raw()[1:]...)
	}
	items := views.List(x.snapshot.Catalog, x.client.Access, kind, x.client.Modern)
	return result(slices.Concat([][]byte{start}, items, [][]byte{end})...)
}

// addCacheHints marks one of the gateway's own results. Its time to live is 0: the
// catalog can change at any moment, and is cheap to ask for again.
func addCacheHints(body wire.Value, cfg *config.Config) {
	scope := mcp.CacheScopePublic
	if cfg.Auth.Enabled() {
		scope = mcp.CacheScopePrivate
	}
	body.Set("ttlMs", []byte("0"))
	body.Set("cacheScope", wire.String(string(scope)))
}
