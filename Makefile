GO ?= go
LAST_RELEASE := 94a9a11
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)

.PHONY: build run test-server test test-race test-interop soak test-upgrade test-kazoo test-patroni lint check bench scale dist

# The profile is not called default.pgo, or every test and check would compile everything twice.
build:
	CGO_ENABLED=0 $(GO) build -trimpath -pgo=cmd/rookery/serve.pgo -o bin/rookery ./cmd/rookery

run: build
	bin/rookery serve

# The process tests share one build of the server.
test-server:
	$(GO) build -buildvcs=false -o bin/test/rookery ./cmd/rookery

test test-interop soak: export ROOKERY_TEST_BINARY = $(CURDIR)/bin/test/rookery

# The process tests mostly wait, so they start first and the other packages run beside them. `make check` runs vet.
test: test-server
	$(GO) test -vet=off -p 3 -parallel 8 ./test/fault ./server ./...

# Only packages that start goroutines, or are shared by them. Of the tree and of storage, only the tests that do.
# The two floods measure memory, which the detector multiplies.
ONE_GOROUTINE := jute|watch|reactor|quorum/(wire|zab|zab/sim)|test/(sim|layout|scale.*|internal/.*)|internal/(config|disk/.*|model/.*|tools/datadir)|loadgen/(report|results|workloads)

# Of the process tests, CI takes one for each part that has goroutines of its own, and `make soak` takes all.
RACE_FAULTS := $(if $(ROOKERY_TEST_SOAK),.,KilledLeaders|FrozenLeaders|HeldConnectionsUnderLoad|GrowsAndShrinks|ServeObservers|ClientTLS|AuditLog|SnapshotTaken|PeerPorts|OnlyAbandoned|KeysPasswords)

test-race: export ROOKERY_TEST_BINARY = $(CURDIR)/bin/race/rookery
test-race:
	$(GO) build -buildvcs=false -race -o $(ROOKERY_TEST_BINARY) ./cmd/rookery
	$(GO) test -race -vet=off -parallel 4 -timeout 20m -run '$(RACE_FAULTS)' -skip 'TestClientsThatNeverRead|TestEveryKindOfFloodAtOnce' ./test/fault
	$(GO) test -race -vet=off -p 3 -parallel 4 -timeout 20m ./server $$($(GO) list ./... | grep -vE '^rookery/(test/fault|$(ONE_GOROUTINE))$$')
	$(GO) test -race -vet=off -run 'TestTreeAndItsViews|TestAppendAlongside' ./internal/model/tree ./internal/disk/storage

# Only packages with interop-tagged files, and in them only what the tag adds.
test-interop: test-server
	test/install-peers.sh
	GO=$(GO) test/run-interop.sh

# The tests at full size and with new seeds, outside CI. SEED=N repeats a run.
soak: test-server
	GO=$(GO) test/soak.sh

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
	$(GO) vet -tags interop,upgrade,planted ./...
	$(GO) build ./...
	for target in linux/arm64 darwin/arm64 windows/amd64; do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} $(GO) build -gcflags='all=-N -l -dwarf=false' ./... || exit 1; \
	done

# The compiler, the linters and the tests finish sooner with more memory. The servers that tests start keep the default.
check lint test test-race test-interop soak: export GOGC = 400

lint: $(LINT)
	$(LINT) run ./...

$(LINT):
	GOBIN=$(CURDIR)/bin $(GO) install -ldflags=-s github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

bench: build
	test/install-peers.sh zookeeper
	bin/rookery bench compare --json bin/compare.json --html bin/report.html $(BENCH_FLAGS)

# Very many sessions: in memory on one server, alone and as a follower, and then on real sockets. It needs about 8 GiB.
scale: build
	CGO_ENABLED=0 $(GO) build -trimpath -pgo=cmd/rookery/serve.pgo -o bin/sessions ./test/scale/sessions
	bin/sessions -sessions 1000000
	bin/sessions -sessions 1000000 -voters 3
	bin/sessions -sockets bin/rookery -sessions 15000 -voters 3 -timeout 4s -idle 8s
	bin/sessions -sockets bin/rookery -sessions 200000 -voters 3 -observers 12 -generators 12 -timeout 40s -resuming 2048 -idle 10s

dist:
	GO=$(GO) deploy/dist.sh
