version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      # The protocol's own spelling.
      ignore-rules: [cancelled]
    # Imports run one way: cmd, gateway, upstream and auth, then config, metrics and internal.
    depguard:
      rules:
        below-gateway:
          files: ["**/upstream/**", "**/auth/**", "**/config/**", "**/metrics/**", "${base-path}/internal/**"]
          deny:
            - {pkg: github.com/mcpgateway/mcp-gateway/gateway, desc: only cmd imports gateway}
        upstream:
          files: ["${base-path}/upstream/**"]
          deny:
            - {pkg: github.com/mcpgateway/mcp-gateway/auth, desc: upstream knows credentials only as relay.Credentials}
        auth:
          files: ["${base-path}/auth/**"]
          deny:
            - {pkg: github.com/mcpgateway/mcp-gateway/upstream, desc: only gateway imports upstream}
        leaves:
          files: ["**/config/**", "**/metrics/**", "${base-path}/internal/**"]
          deny:
            - {pkg: github.com/mcpgateway/mcp-gateway/upstream, desc: only gateway imports upstream}
            - {pkg: github.com/mcpgateway/mcp-gateway/auth, desc: only gateway imports auth}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Roots, sampling and logging are deprecated in MCP, and the gateway still carries them.
      - {path: ^e2e/, linters: [staticcheck], text: "SA1019.*SEP-2577"}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
