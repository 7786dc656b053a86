//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

// queries are model-labelled: a model wrote what an agent might search for, and chose the tool that it should find.
var queries = map[string]string{
	"show the contents of a text file": "files__read_text_file", "open an image": "files__read_media_file", "read several files at once": "files__read_multiple_files",
	"save text to disk": "files__write_file", "replace some lines in a file": "files__edit_file", "make a new folder": "files__create_directory",
	"what is in this directory": "files__list_directory", "how big are the files in a directory": "files__list_directory_with_sizes", "recursive project structure": "files__directory_tree",
	"rename a file": "files__move_file", "find files by glob pattern": "files__search_files", "when was a file last modified": "files__get_file_info",
	"which paths may I access": "files__list_allowed_directories", "remember a new person": "memory__create_entities", "link two entities": "memory__create_relations",
	"add a fact about an entity": "memory__add_observations", "remove an entity": "memory__delete_entities", "forget an observation": "memory__delete_observations",
	"remove a relationship": "memory__delete_relations", "dump the whole knowledge graph": "memory__read_graph", "look something up in memory": "memory__search_nodes",
	"fetch nodes by name": "memory__open_nodes", "repeat my message back": "everything__echo", "add two numbers": "everything__get-sum",
	"print environment variables": "everything__get-env", "compress a file": "everything__gzip-file-as-resource", "small logo image": "everything__get-tiny-image",
	"slow operation with progress": "everything__trigger-long-running-operation", "turn logging on or off": "everything__toggle-simulated-logging", "weather in a city": "everything__get-structured-content",
}

func TestSearchFindsRealServersTools(t *testing.T) {
	t.Parallel()
	g := serve(t, `views: {default: {search: true}, all: {}}
mcp_servers:
  files: {command: mcp-server-filesystem, args: [%q], trust: untrusted}
  memory: {command: mcp-server-memory, trust: untrusted}
  everything: {command: mcp-server-everything, args: [stdio], trust: untrusted}`, t.TempDir())
	c, names := mcptest.Client{URL: g.URL, Modern: true}.Connect(t), mcptest.Client{URL: g.URL + "/all"}.Connect(t).Names()
	found := 0
	for query, tool := range queries {
		contains(t, "the catalog", strings.Join(names, " "), tool)
		if strings.Contains(c.Call("search_tools", `{"query":`+mcptest.JSON(query)+`}`).Text(), `"name":"`+tool+`"`) {
			found++
		} else {
			t.Logf("missed: %s", query)
		}
	}
	if t.Logf("top-5 recall: %d of %d, among %d tools", found, len(queries), len(names)); 10*found < 7*len(queries) {
		t.Error("that is under 70%")
	}
}
