ARG GO_IMAGE=golang:1.26
ARG NODE_IMAGE=node:24-slim
ARG PYTHON_IMAGE=python:3.13-slim
ARG UV_IMAGE=astral/uv:0.9

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
# An empty directory, for the images to copy with their own owner.
WORKDIR /empty
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    GOFLAGS="'-ldflags=-s -X github.com/mcpgateway/mcp-gateway/internal/version.stamp=$VERSION'"
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    ["/usr/local/go/bin/go", "build", "-trimpath", "-o", "/out/gateway", "./cmd/gateway"]

FROM $NODE_IMAGE AS node
FROM $UV_IMAGE AS uv

# The gateway with npx and uvx, for upstreams on stdio.
FROM $PYTHON_IMAGE AS stdio
COPY --from=node /usr/local/ /usr/local/
COPY --from=uv /uv /uvx /usr/local/bin/
COPY --from=build /out/gateway /usr/local/bin/gateway
COPY --from=build --chown=65532:65532 /empty /data
# npx and uvx keep packages under HOME, and the root filesystem may be read-only.
ENV HOME=/tmp \
    MCP_GATEWAY_CONFIG=/etc/mcp-gateway/config.yaml MCP_GATEWAY_DATA_DIR=/data \
    MCP_GATEWAY_LISTEN=:8080 MCP_GATEWAY_OPS_LISTEN=:8081
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/usr/local/bin/gateway"]
CMD ["serve"]

# The gateway alone. It is last, and so the default.
FROM scratch AS gateway
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A rule's condition may name a time zone.
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /usr/share/
COPY --from=build /out/gateway /usr/local/bin/gateway
COPY --from=build --chown=65532:65532 /empty /data
ENV PATH=/usr/local/bin ZONEINFO=/usr/share/zoneinfo.zip \
    MCP_GATEWAY_CONFIG=/etc/mcp-gateway/config.yaml MCP_GATEWAY_DATA_DIR=/data \
    MCP_GATEWAY_LISTEN=:8080 MCP_GATEWAY_OPS_LISTEN=:8081
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/usr/local/bin/gateway"]
CMD ["serve"]
