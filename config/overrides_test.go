package config

import (
	"fmt"
	"testing"
)

func TestAnOverridesPatternMustBeValidAndCannotRename(t *testing.T) {
	const format = "mcp_servers: {up: {command: run, tools: {overrides: {%s}}}}"
	_, err := Load(write(t, fmt.Sprintf(format, `"[z-a]*": {approval: always}`)))
	mentions(t, []string{fmt.Sprint(err)}, `tools.overrides.[z-a]*: "[z-a]*" is not a valid pattern`)

	cfg := load(t, fmt.Sprintf(format, `"a*": {name: b}, c: {name: d}`))
	equal(t, "warnings", len(cfg.Warnings), 1)
	mentions(t, cfg.Warnings, "tools.overrides.a*.name: cannot rename")
}
