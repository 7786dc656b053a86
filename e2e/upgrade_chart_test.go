//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const chartInTree = "charts/mcp-gateway"

func (v version) readFile(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(v.tree, path)))(t))
}

func decodeYAML(t *testing.T, text string) (document map[string]any) {
	t.Helper()
	must(0, yaml.Unmarshal([]byte(text), &document))(t)
	return document
}

func TestUpgradeKeepsChartValues(t *testing.T) {
	t.Parallel()
	describe := func(v version) facts {
		all := schemaFacts(t, "values", v.readFile(t, chartInTree+"/values.schema.json"))
		all.addValues("defaults", decodeYAML(t, v.readFile(t, chartInTree+"/values.yaml")))
		return all
	}
	expectKept(t, describe(releaseVersion()), describe(currentVersion()))
}

func TestUpgradeKeepsWhatChartValuesRender(t *testing.T) {
	t.Parallel()
	release := releaseVersion()
	defaults := filepath.Join(release.tree, chartInTree, "values.yaml")
	chartTest := release.readFile(t, "e2e/chart_test.go")
	match := regexp.MustCompile("const everyOption = `([^`]*)`").FindStringSubmatch(chartTest)
	if match == nil {
		t.Fatal("the release's chart test has no everyOption")
	}
	options := mcptest.WriteFile(t, t.TempDir(), "values.yaml", match[1])
	filled := fillEmptyValues("", decodeYAML(t, release.readFile(t, chartInTree+"/values.yaml")))
	// An existing claim or Secret replaces the chart's own, and would hide the values that shape those.
	ownObjects := slices.DeleteFunc(slices.Clone(filled), func(flag string) bool {
		return strings.Contains(flag, "existing")
	})

	for name, flags := range map[string][]string{
		"defaults":                           nil,
		"every option":                       {"--values", options},
		"no empty value":                     filled,
		"no empty value but existing claims": ownObjects,
		"every option and no empty value":    append([]string{"--values", options}, filled...),
	} {
		t.Run(name, func(t *testing.T) {
			flags := append([]string{"--values", defaults}, flags...)
			expectKept(t, manifestFacts(t, release, flags), manifestFacts(t, currentVersion(), flags))
		})
	}
}

// fillEmptyValues returns Helm flags that put something of its own into each empty string and each empty map.
func fillEmptyValues(prefix string, values map[string]any) (flags []string) {
	for key, value := range values {
		marker := strings.ToLower(strings.ReplaceAll(prefix+key, ".", "-"))
		section, isMap := value.(map[string]any)
		switch {
		case value == "":
			flags = append(flags, "--set-string="+prefix+key+"="+marker)
		case isMap && len(section) == 0:
			flags = append(flags, "--set-string="+prefix+key+".marker="+marker)
		case isMap:
			flags = append(flags, fillEmptyValues(prefix+key+".", section)...)
		}
	}
	return flags
}

var (
	// changingValue matches the fields that have to stay, but whose values differ between renderings or releases.
	changingValue = regexp.MustCompile(`^Secret/\S+\.data\.\w+$|^ConfigMap/\S+\.json$|` +
		`\.(app\.kubernetes\.io/version|helm\.sh/chart|checksum/restart)$`)
	// alertRules may be rewritten freely.
	alertRules = regexp.MustCompile(`^PrometheusRule/\S+\.spec\.groups\[`)
)

func manifestFacts(t *testing.T, v version, flags []string) (all facts) {
	args := append([]string{"template", "mcp-gateway", chartInTree, "--namespace", "tools"}, flags...)
	manifests := output(t, v.command(t.Context(), "helm", args...))
	// The image's default tag is the chart's own version.
	appVersion, _ := decodeYAML(t, v.readFile(t, chartInTree+"/Chart.yaml"))["appVersion"].(string)
	manifests = strings.ReplaceAll(manifests, ":"+appVersion+`"`, `:APP_VERSION"`)

	for document := range strings.SplitSeq(manifests, "\n---\n") {
		object := decodeYAML(t, document)
		text := mcptest.JSON(object)
		name := mcptest.TextAt(text, "kind") + "/" + mcptest.TextAt(text, "metadata", "name")
		if config := mcptest.TextAt(text, "data", "config.yaml"); config != "" {
			object["data"].(map[string]any)["config.yaml"] = decodeYAML(t, config)
		}
		all.addValues(name, object)
		// Kubernetes refuses any change to a Deployment's selector, even an addition.
		if object["kind"] == "Deployment" {
			all.add("%s selects exactly %s", name, mcptest.At(text, "spec", "selector"))
		}
	}
	for i, fact := range all {
		field, _, _ := strings.Cut(fact, " = ")
		if changingValue.MatchString(field) {
			all[i] = field + " is set"
		}
	}
	return slices.DeleteFunc(all, alertRules.MatchString)
}
