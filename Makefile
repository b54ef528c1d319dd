# Everything here needs only Go and make, unless its comment says more.
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
# Build tags of the longer suites, so that vet and the linter see all code.
TAGS := alertmanager,browser,chaos,docker,install,postfix,promtool
MODULES := . e2e examples

.PHONY: build run test test-race vet lint bench chaos faults fuzz test-alertmanager

build:
	go build -o bin/sluice ./cmd/sluice

run: build
	bin/sluice serve

test:
	go test -count 1 work

# Needs a C compiler.
test-race:
	go test -count 1 -race work

vet:
	go vet -tags $(TAGS) work

bin/golangci-lint: Makefile
	GOBIN=$(CURDIR)/bin go install $(GOLANGCI_LINT)

lint: bin/golangci-lint
	for m in $(MODULES); do (cd $$m && $(CURDIR)/bin/golangci-lint run --build-tags $(TAGS) ./...) || exit 1; done

# BENTHOS is the path of a Benthos binary, and BASELINE that of another Sluice to measure beside this one.
# BENCH holds more flags, such as -suite wide.
bench:
	go run ./e2e/bench $(if $(BENTHOS),-benthos $(BENTHOS)) $(if $(BASELINE),-baseline $(BASELINE)) $(BENCH)

# The long simulations, and then real processes that are killed and frozen.
SEEDS ?= 2000
chaos: test-upgrade test-move test-stores
	go test ./internal/journal ./internal/outbox ./services/bundler ./services/dispatcher ./services/escalator -run Simulat -timeout 30m -seeds $(SEEDS)
	go test -tags chaos -count 1 -timeout 30m -p 1 -v ./e2e/chaos ./e2e/tickets ./e2e/limits
	go test -tags chaos -count 1 -timeout 10m -v -run ThroughKills ./e2e

# Upgrades from the release that wrote store format 1, which is built from the git history.
.PHONY: test-upgrade
test-upgrade:
	go test -tags chaos -count 1 -timeout 20m -v -run Upgrade ./e2e/operations

# Full disks, damaged files, and joined servers with limits. A full disk needs Linux, and the right to run `unshare -rm`.
.PHONY: test-stores test-old-nats
test-stores:
	go test -tags chaos -count 1 -timeout 20m -v ./e2e/stores

# The tests of joining a NATS, against older servers, which are built from their modules.
OLD_NATS ?= v2.10.27 v2.12.15
test-old-nats: $(OLD_NATS:%=bin/nats-%/nats-server)
	for server in $(abspath $^); do \
		NATS_BIN=$$server go test -tags chaos -count 1 -timeout 30m -run 'Join|NATS' ./e2e ./e2e/stores || exit 1; done

bin/nats-%/nats-server:
	GOWORK=off GOBIN=$(CURDIR)/$(@D) go install github.com/nats-io/nats-server/v2@$*

# Exports and imports stores of both formats, stopped cleanly or killed, embedded or on a cluster.
.PHONY: test-move
test-move:
	go test -tags chaos -count 1 -timeout 20m -v -run '^Test(Move|Salvage|Export|Import)' ./e2e/operations

# The real binary against receivers that fail in part, in real time. FAULTS holds more flags, such as -skip Heavy,
# and SLUICE_BIN is the absolute path of another binary to test.
faults:
	go test -tags chaos -count 1 -timeout 30m -v ./e2e/faults $(FAULTS)

FUZZTIME ?= 30s
fuzz:
	for p in $$(go list ./...); do for f in $$(go test -list '^Fuzz' $$p | grep '^Fuzz'); do \
		go test -run '^$$' -fuzz "^$$f$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$p || exit 1; done; done

# Needs prometheus-alertmanager.
test-alertmanager:
	go test -tags alertmanager -count 1 ./e2e/alertmanager

# Needs Chromium. SCREENSHOTS names a folder in which to save a picture of each view.
.PHONY: test-console
test-console:
	go test -tags browser -count 1 -timeout 20m ./e2e/console $(if $(SCREENSHOTS),-screenshots $(abspath $(SCREENSHOTS)))

.PHONY: dist test-alerts test-docker test-install

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
DIST ?= dist
SHA256 = $(shell command -v sha256sum || echo shasum -a 256)

# An archive for each of PLATFORMS, and checksums.txt. Needs tar, and zip for Windows.
dist:
	mkdir -p "$(DIST)" && cd "$(DIST)" && rm -rf sluice_* checksums.txt
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=sluice_$(VERSION)_$${os}_$$arch; \
		CGO_ENABLED=0 GOWORK=off GOOS=$$os GOARCH=$$arch \
			go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o "$(DIST)/$$name/" ./cmd/sluice; \
		cp -R $(wildcard README.md LICENSE) docs "$(DIST)/$$name/"; \
		(cd "$(DIST)"; if [ $$os = windows ]; then zip -qr $$name.zip $$name; else tar -czf $$name.tar.gz $$name; fi; rm -r $$name); \
	done
	cd "$(DIST)" && $(SHA256) sluice_* > checksums.txt

# Needs promtool.
test-alerts:
	go test -tags promtool -count 1 -run Promtool ./e2e/deploy

# Needs Linux, with Docker and Compose. It pulls no image.
test-docker:
	go test -tags docker -count 1 -timeout 30m -v -run Compose ./e2e/deploy
	go test -tags docker -count 1 -timeout 30m -v ./e2e/limits

# Needs git. `go install` gets the last commit, and the archive the work tree.
test-install:
	go test -tags install -count 1 -timeout 20m ./e2e/install

# Needs Postfix, and root to start it. It listens on loopback and relays nowhere.
.PHONY: test-postfix
test-postfix:
	go test -tags postfix -count 1 -v -run Postfix ./services/dispatcher/internal/connector/smtpout
