# The race detector needs a C compiler.
RACE ?= $(if $(and $(filter 1,$(shell go env CGO_ENABLED)),$(shell command -v $(firstword $(shell go env CC)))),-race)
SEED ?= $(shell date +%s)
FUZZTIME ?= 1m
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build test e2e lint soak fuzz tools

build: ## the binary, in bin/
	CGO_ENABLED=0 go build -trimpath -o bin/gateway ./cmd/gateway

test: ## needs only Go
	go test $(RACE) ./...

e2e: ## the real binary against outside programs; `make tools` installs them
	go test -tags e2e -count=1 -timeout 5m ./e2e/...

lint:
	@unformatted=$$(git ls-files -z '*.go' | xargs -0 gofmt -l); test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	go vet -tags e2e ./...
	golangci-lint run ./...

soak: ## the fault test, 25 times as long and with a new seed
	go test $(RACE) -count=1 -timeout 1h -v ./gateway -run UnderFaults -fault-calls 500000 -fault-seed $(SEED)

fuzz:
	go test ./internal/wire -run '^$$' -fuzz FuzzScanner -fuzztime $(FUZZTIME)

tools:
	bash .ci/install
