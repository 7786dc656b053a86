package visible

import (
	"encoding/json"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestJSONShowsWhatIsThere(t *testing.T) {
	for raw, want := range map[string]string{
		`{"\u0061":"\u0072m","n":[9007199254740993,{}]}`:       "{\n  \"a\": \"rm\",\n  \"n\": [\n    9007199254740993,\n    {}\n  ]\n}",
		"\"a\u202eb\u200b\u00a0\u3164\U000e0041\u2028\u009b\"": `"a\u202eb\u200b\u00a0\u3164\udb40\udc41\u2028\u009b"`,
		`"\ud800"`:         `"\ud800"`,
		`"\u001b[2J é 日本"`: `"\u001b[2J é 日本"`,
	} {
		if got := JSON([]byte(raw)); got != want {
			t.Errorf("%s: got %s", raw, got)
		}
	}
}

func TestJSONKeepsTheValue(t *testing.T) {
	property := rapid.Custom(func(t *rapid.T) map[string][]string {
		return rapid.MapOf(rapid.String(), rapid.SliceOf(rapid.String())).Draw(t, "value")
	})
	for seed := range 300 {
		value := property.Example(seed)
		raw, _ := json.Marshal(value)
		var shown map[string][]string
		if err := json.Unmarshal([]byte(JSON(raw)), &shown); err != nil || !reflect.DeepEqual(shown, value) {
			t.Fatalf("%s became %s: %v", raw, JSON(raw), err)
		}
	}
}
