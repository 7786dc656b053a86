// Package docs embeds the config's JSON Schema for 'gateway schema'. The file lives here because editors
// point at this path, and go:embed cannot reach outside a package's directory.
package docs

import _ "embed" // for go:embed

// ConfigSchema is the text of config.schema.json. A test in package config generates the file.
//
//go:embed config.schema.json
var ConfigSchema string
