// Package version names this build.
package version

import "runtime/debug"

// Name is how the gateway introduces itself to clients and upstreams.
const Name = "mcp-gateway"

const module = "github.com/mcpgateway/mcp-gateway"

// stamp is set by the linker, for archives and images, which are built where Go may see no tag.
var stamp string

// String returns the stamped version, else the module version that Go recorded in the binary, else "devel".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
