package glob

import "testing"

func TestPatternsMatchWholeNames(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"read_*", "read_a/b\nc", true}, {"read_*", "unread_x", false}, {"a.b", "axb", false}, {"a?c", "aéc", true},
		{"v[0-9]", "v7", true}, {"v[!0-9]", "v7", false}, {"list[all]", "list[all]", true}, {"a|b", "a", false},
	} {
		set, err := Compile([]string{"other", c.pattern})
		if err != nil || set.Match(c.name) != c.want {
			t.Errorf("%q on %q: want %v (%v)", c.pattern, c.name, c.want, err)
		}
	}
	if _, err := Compile([]string{"[z-a]"}); err == nil {
		t.Error("a reversed range compiled")
	}
}
