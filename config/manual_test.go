package config

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheManualsExamplesGetNoWarning(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			// Of the chart's values, only the section config is the gateway's.
			if regexp.MustCompile(`(?m)^config:`).MatchString(example[1]) {
				continue
			}
			filled := regexp.MustCompile(`\$\{(\w+)\}`).ReplaceAllString(example[1], "https://a-value-of-forty-characters.test/$1")
			if got := load(t, filled).Warnings; len(got) > 0 {
				t.Errorf("%s: %q", page, got)
			}
		}
	}
}
