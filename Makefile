GO ?= go
LAST_RELEASE := 94a9a11
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)

.PHONY: build run test test-race test-interop test-upgrade test-kazoo test-patroni lint check bench dist

# The profile is not called default.pgo, or every test and check would compile everything twice.
build:
	CGO_ENABLED=0 $(GO) build -trimpath -pgo=cmd/rookery/serve.pgo -o bin/rookery ./cmd/rookery

run: build
	bin/rookery serve

test:
	$(GO) test ./...

# The simulator has one goroutine. These floods measure memory, which the detector multiplies.
test-race:
	$(GO) test -race -vet=off -skip 'TestClientsThatNeverRead|TestEveryKindOfFloodAtOnce' $$($(GO) list ./... | grep -v /quorum/zab/sim)

# Only packages with interop-tagged files, and in them only what the tag adds.
test-interop:
	test/install-peers.sh
	GO=$(GO) test/run-interop.sh

# Upgrades from the last release, which it builds from this repository's history.
test-upgrade:
	rm -rf bin/release && mkdir -p bin/release && git archive $(LAST_RELEASE) | tar -x -C bin/release
	cd bin/release && $(GO) build -buildvcs=false -o ../rookery-release ./cmd/rookery
	rm -rf bin/release
	ROOKERY_TEST_RELEASE=$(CURDIR)/bin/rookery-release $(GO) test -count=1 -tags interop,upgrade -run '^TestUpgrade' ./test/interop

# Other people's programs at full length, outside CI. Both install Debian packages, and the first needs root.
test-kazoo:
	GO=$(GO) test/kazoo-suite.sh

test-patroni:
	GO=$(GO) test/patroni.sh

# The type check, and the cross-builds: the server for Linux, the tools for macOS and Windows too.
# Those are thrown away, so they are not optimised.
check:
	$(GO) vet -tags interop,upgrade ./...
	$(GO) build ./...
	for target in linux/arm64 darwin/arm64 windows/amd64; do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} $(GO) build -gcflags='all=-N -l -dwarf=false' ./... || exit 1; \
	done

# The compiler and the linters finish sooner with more memory. Tests keep the default.
check lint: export GOGC = 400

lint: $(LINT)
	$(LINT) run ./...

$(LINT):
	GOBIN=$(CURDIR)/bin $(GO) install -ldflags=-s github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

bench: build
	test/install-peers.sh zookeeper
	bin/rookery bench compare --json bin/compare.json --html bin/report.html $(BENCH_FLAGS)

dist:
	GO=$(GO) deploy/dist.sh
