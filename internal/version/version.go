// Package version names this build.
package version

import "runtime/debug"

// Name is how the gateway introduces itself to clients and upstreams.
const Name = "mcp-gateway"

const module = "github.com/mcpgateway/mcp-gateway"

// String returns the module version that Go recorded in the binary, or "devel".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
