package catalog

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestPortableSchemas(t *testing.T) {
	in := func(property string) string { return `{"type":"object","properties":{"a":` + property + `}}` }
	for schema, want := range map[string]string{
		`{"type":"object"}`:             `{"type":"object","properties":{}}`,
		in(`{"type":"array"}`):          in(`{"type":"array","items":{}}`),
		in(`{"type":["null","array"]}`): in(`{"type":"array","nullable":true,"items":{}}`),
		in(`{"anyOf":[{"type":"integer","maximum":9007199254740993},{"type":"null"}],"title":"T"}`):                                                                                  in(`{"title":"T","type":"integer","maximum":9007199254740993,"nullable":true}`),
		in(`{"oneOf":[{"const":"x"},{"const":"y"},{"type":"null"}]}`):                                                                                                                in(`{"type":"string","enum":["x","y"],"nullable":true}`),
		in(`{"anyOf":[{"const":1},{"const":"y"}]}`):                                                                                                                                  in(`{"enum":[1,"y"]}`),
		in(`{"anyOf":[{"type":"string"},{"type":"number"}],"not":{"type":"object","required":["x"]}}`):                                                                               "",
		`{"type":"object","properties":{"definitions":{"default":{"type":"array"}},"anyOf":{"enum":[{"type":"array"}]},"type":{"const":"array"}}}`:                                   "",
		`{"type":"object","properties":{"a":{}},"required":["a","b"]}`:                                                                                                               `{"type":"object","properties":{"a":{}},"required":["a"]}`,
		`{"type":"object","properties":{"definitions":{"$ref":"#/definitions/definitions"},"b":{"$ref":"#/properties/definitions"}},"definitions":{"definitions":{"type":"array"}}}`: `{"type":"object","properties":{"definitions":{"$ref":"#/$defs/definitions"},"b":{"$ref":"#/properties/definitions"}},"$defs":{"definitions":{"type":"array","items":{}}}}`,
		`{"type":"object","oneOf":[{"properties":{"k":{"const":"x"},"x":{}},"required":["k","x"]},{"properties":{"k":{"const":"y"}},"required":["k"]}]}`:                             `{"type":"object","properties":{"k":{"type":"string","enum":["x","y"]},"x":{}},"required":["k"]}`,
		`{"type":"object","$ref":"#/$defs/A","$defs":{"A":{"allOf":[{"$ref":"#"}],"properties":{"a":{}}}}}`:                                                                          `{"type":"object","properties":{"a":{}},"$defs":{"A":{"allOf":[{"$ref":"#"}],"properties":{"a":{}}}}}`,
		`{"type":"object","properties":{"a":{"anyOf":[{"type":"string"},{"type":"null"}]},"b":{"$ref":"#/properties/a/anyOf/0"}}}`:                                                   `{"type":"object","properties":{"a":{"type":"string","nullable":true},"b":{"$ref":"#/$defs/shared0"}},"$defs":{"shared0":{"type":"string"}}}`,
	} {
		if want == "" {
			want = schema
		}
		got := wire.Trusted(portable([]byte(`{"inputSchema":` + schema + `}`))).Get("inputSchema")
		if got.Digest() != wire.Trusted([]byte(want)).Digest() {
			t.Errorf("%s\n got %s\nwant %s", schema, got.Raw(), want)
		}
	}
}

// FuzzSchemas holds that any schema is checked, scanned and repaired into JSON with no combinator at its root.
func FuzzSchemas(f *testing.F) {
	f.Add(`{"anyOf":[{"$ref":"#/definitions/a"},{"const":null}],"definitions":{"a":{"type":["array","null"],"pattern":"[\\w-.]{2}","properties":{"b":{"$ref":"#/anyOf/0"}},"required":["c"]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		schema, err := wire.Parse([]byte(text), wire.Strict, 200)
		if err != nil || !schema.IsObject() {
			return
		}
		_, _ = compiles(schema), injection(schema)
		out := portable([]byte(`{"inputSchema":` + text + `}`))
		tool, err := wire.Parse(out, wire.Strict, wire.MaxDepth)
		if root := tool.Get("inputSchema"); err != nil || !root.Get("properties").IsObject() || root.Delete(combinators...) {
			t.Fatalf("%s became %s", text, out)
		}
	})
}
