package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Seeded by default; -rapid.seed and -rapid.checks on the command line still win.
	_ = flag.Set("rapid.seed", "20260728")
	_ = flag.Set("rapid.checks", "500")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func drawString(t *rapid.T) string {
	var text strings.Builder
	for range rapid.IntRange(0, 5).Draw(t, "pieces") {
		text.WriteString(oneOf(t, "a", "eight by", `\"`, `\\`, `\n`, `\u0061`, `\ud83d\ude00`, "é", "}", "]", ",", ":"))
	}
	return `"` + text.String() + `"`
}

func drawJSON(t *rapid.T, depth int) string {
	space := func() string { return oneOf(t, "", "", " ", "\r\n\t") }
	kind := rapid.IntRange(0, min(depth+1, 4)).Draw(t, "kind")
	switch kind {
	case 0:
		return oneOf(t, "null", "true", "false", "0", "-0", "1.10", "1E+2", "9007199254740993", "-2.5e-300")
	case 1:
		return drawString(t)
	}
	var children []string
	for range rapid.IntRange(0, 4).Draw(t, "children") {
		head := space()
		if kind > 2 {
			head += oneOf(t, `"params"`, `"result"`, `"_meta"`, `"a"`, `"\u0061"`, drawString(t)) + space() + ":" + space()
		}
		children = append(children, head+drawJSON(t, depth-1)+space())
	}
	if kind == 2 {
		return "[" + strings.Join(children, ",") + "]"
	}
	return "{" + strings.Join(children, ",") + "}"
}

type failer interface{ Fatalf(string, ...any) }

func decode(t failer, text []byte) (out any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&out); err != nil {
		t.Fatalf("encoding/json refuses %q: %v", text, err)
	}
	return out
}

// tree rebuilds a value through the index alone.
func tree(t failer, v Value) any {
	switch {
	case v.IsObject():
		out := map[string]any{}
		for member := range v.Children() {
			out[member.Key()] = tree(t, member)
		}
		return out
	case v.IsArray():
		out := []any{}
		for item := range v.Children() {
			out = append(out, tree(t, item))
		}
		return out
	case v.IsString():
		return v.Text()
	}
	return decode(t, v.Raw())
}

func agreeWithEncodingJSON(t failer, text []byte) {
	valid := json.Valid(text) && utf8.Valid(text)
	v, err := Parse(text, Strict, MaxDepth)
	if (err == nil) != valid {
		t.Fatalf("%q: scanner says %v, encoding/json says valid=%v", text, err, valid)
	}
	loose, looseErr := Parse(text, Structural, MaxDepth)
	if looseErr == nil && !bytes.Equal(loose.Raw(), bytes.Trim(text, " \t\r\n")) {
		t.Fatalf("%q came back as %q", text, loose.Raw())
	}
	if !valid {
		return
	}
	want := decode(t, text)
	if got := tree(t, v); !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: read %#v, want %#v", text, got, want)
	}
	if got := tree(t, loose); looseErr != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: the structural scan read %#v, %v", text, got, looseErr)
	}
}

func TestScannerAgreesWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(drawJSON(t, 4))
		agreeWithEncodingJSON(t, text)
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		agreeWithEncodingJSON(t, text[:at])
		text[at] = oneOf(t, `"`, `\`, "{", "]", ",", "0", "e", "\x00", "\n", "\xff", " ")[0]
		agreeWithEncodingJSON(t, text)
	})
}

func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"content":[{"text":"a\"\\"}]}}`, `[1,-0.5e+3,"\ud800"]`,
		`{"a":1,}`, `"\u12"`, `01`, `-`, "\"\x1f\"", `{"a" 1}`, ` `, `"12345678\`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agreeWithEncodingJSON(t, text) })
}

func TestEditsAgreeWithEditingADecodedTree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(`{"params":` + drawJSON(t, 3) + ` , "a":` + drawJSON(t, 3) + `}`)
		original := bytes.Clone(text)
		root, model := Trusted(text), decode(t, text).(map[string]any)
		for range rapid.IntRange(1, 8).Draw(t, "edits") {
			v, m := root, model
			key := oneOf(t, "params", "a", "_meta", "new\"")
			for v.Get(key).IsObject() && rapid.Bool().Draw(t, "descend") {
				v, m, key = v.Get(key), m[key].(map[string]any), oneOf(t, "params", "a", "_meta")
			}
			raw := []byte(drawJSON(t, 2))
			switch items, isArray := m[key].([]any); {
			case rapid.Bool().Draw(t, "delete"):
				v.Delete(key)
				delete(m, key)
			case isArray:
				v.Get(key).Append(raw)
				m[key] = append(items, decode(t, raw))
			default:
				v.Set(key, raw)
				m[key] = decode(t, raw)
			}
		}
		out := root.Copy()
		if got := decode(t, out); !reflect.DeepEqual(got, any(model)) {
			t.Fatalf("edited to %s, want %#v", out, model)
		}
		if len(out) > root.SizeHint() || !bytes.Equal(text, original) {
			t.Fatalf("%d bytes with a hint of %d; the source is now %q", len(out), root.SizeHint(), text)
		}
	})
}

func TestAnEditChangesNoOtherByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := `{ "x" :`+drawJSON(t, 3)+`, "params":{"arguments": `+drawJSON(t, 3)+` ,"n\u0061me" : `, ` } }`
		root := Trusted([]byte(before + `"p__tool"` + after))
		root.Get("params").Get("name").ReplaceText("tool")
		if got, want := string(root.Raw()), before+`"tool"`+after; got != want {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	})
}

func TestStringsSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		if got := decode(t, String(text)); got != text {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestAmbiguousMembersAreFound(t *testing.T) {
	for text, want := range map[string]bool{
		`{"name":1,"other":2,"other":3}`: false,
		`{"n\u0061me":1}`:                false,
		`{"name":1,"name":2}`:            true,
		`{"name":1,"Name":2}`:            true,
		`{"NAME":1}`:                     true,
		`{"name":1,"n\u0061me":2}`:       true,
		`{"argumentſ":{}}`:               true,
	} {
		if _, got := Trusted([]byte(text)).Ambiguous("name", "arguments"); got != want {
			t.Errorf("%s: ambiguous = %v", text, got)
		}
	}
}

func TestDepthIsLimited(t *testing.T) {
	nested := []byte(strings.Repeat("[", 5) + strings.Repeat("]", 5))
	if _, err := Parse(nested, Strict, 5); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := Parse(nested, Structural, 4); !errors.Is(err, ErrTooDeep) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestDigestIgnoresOnlyOrderSpacingAndEscapes(t *testing.T) {
	digest := func(text string) [32]byte { return Trusted([]byte(text)).Digest() }
	if digest(`{"a":[1,{"x":"é","y":2}],"b":null}`) != digest(`{ "b":null, "\u0061":[1, {"y":2,"x":"\u00e9"}] }`) {
		t.Error("equal values differ")
	}
	for _, pair := range [][2]string{
		{`[1,2]`, `[2,1]`}, {`[[1],2]`, `[[1,2]]`}, {`{"a":1}`, `{"a":"1"}`}, {`"\ud800"`, `"\ud801"`},
		{`9007199254740993`, `9007199254740992`}, {`{"a":1,"a":2}`, `{"a":2,"a":1}`}, {`{}`, `[]`},
	} {
		if digest(pair[0]) == digest(pair[1]) {
			t.Errorf("%s and %s have one digest", pair[0], pair[1])
		}
	}
}

func BenchmarkSplice(b *testing.B) {
	for name, text := range map[string]string{"small": "hello", "1MiB": strings.Repeat("sixteen bytes \\n", 1<<16)} {
		reply := []byte(`{"jsonrpc":"2.0","id":7,"result":{"content":[{"type":"text","text":"` + text + `"}]}}`)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				in := NewBuffer(len(reply))
				in.B = append(in.B, reply...)
				m, err := ParseMessage(in, Structural, 200)
				if err != nil {
					b.Fatal(err)
				}
				m.ID.Replace([]byte("42"))
				out := NewBuffer(m.Root.SizeHint())
				out.B = m.Root.AppendTo(out.B)
				out.Release()
				m.Release()
			}
		})
	}
}

// FuzzSplice holds an edit of any object to the same edit of its decoded form.
func FuzzSplice(f *testing.F) {
	f.Add([]byte(`{"a" : 1, "\u0061":{"b":[]}, "é":2}`), "a", "é", "x\n")
	f.Fuzz(func(t *testing.T, text []byte, set, drop, value string) {
		v, err := Parse(text, Strict, 100)
		var want, got map[string]json.RawMessage
		if err != nil || !v.IsObject() || !utf8.ValidString(set) || !utf8.ValidString(drop) || json.Unmarshal(text, &want) != nil {
			return
		}
		v.Delete(drop)
		v.Set(set, String(value))
		delete(want, drop)
		want[set] = String(value)
		if out := v.Copy(); json.Unmarshal(out, &got) != nil || !reflect.DeepEqual(got, want) || len(out) > v.SizeHint() {
			t.Fatalf("%s became %s", text, out)
		}
	})
}
