package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestTheManualsExamplesGetNoWarning(t *testing.T) {
	anyFile, _ := filepath.Abs("../go.mod")
	pages, _ := filepath.Glob("../docs/*.md")
	guides, _ := filepath.Glob("../docs/*/*.md")
	for _, page := range slices.Concat(pages, guides, []string{"../README.md"}) {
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
			// Any file will do for one that an example names.
			filled = regexp.MustCompile(`(_file|private_key): /\S+`).ReplaceAllString(filled, "$1: "+anyFile)
			if got := load(t, filled).Warnings; len(got) > 0 {
				t.Errorf("%s: %q", page, got)
			}
		}
	}
}
