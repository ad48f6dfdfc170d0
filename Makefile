.PHONY: build web package sdks deps demo test test-all test-tools simulate test-package soak fuzz lab linter lint bench bench-fleet generate

# Without cgo both programs are static, which the guest's agent must be. Everything else that does
# not need the race detector is built with the same settings, so each package is compiled only once.
GO = CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath" go

# Builds ramet and ramet-guest into bin.
build:
	$(GO) build -o bin/ ./cmd/...

# Builds the web page, and then the programs, which embed it. This needs Node.
web:
	scripts/build-web
	$(MAKE) --no-print-directory build

# Builds a tarball and a .deb into dist.
package:
	scripts/package

# Installs the distribution's packages that Ramet needs to run.
deps:
	scripts/install-deps

# Builds Ramet, with the web page if Node is installed, and runs the demo.
demo: deps
	scripts/build-web || echo "Going on without the web page." >&2
	$(MAKE) --no-print-directory build
	bin/ramet demo

# Measures this host.
bench: deps build
	bin/ramet bench

# Measures a fleet, on a Postgres and an S3 server that it starts itself.
bench-fleet: deps
	scripts/install-deps postgresql curl
	scripts/install-conda seaweedfs
	RAMET_TEST_ALL=1 go test ./e2e -count 1 -timeout 1h -v -soak -run TestBenchOfAFleet

# Builds the Python and TypeScript SDKs into dist, and installs them in build with the tools that
# test them. It also builds the web page and installs E2B's clients, for the tests and the linters.
sdks:
	scripts/install-deps python3 python3-venv
	scripts/build-python
	scripts/build-typescript
	scripts/build-web
	scripts/build-e2b

# The tests come in two tiers. `make test` needs only Go and the distribution's packages. It skips
# the tests that call testenv.OnlyInTestAll, which run when RAMET_TEST_ALL is 1.
#
# The tests leave vet to `make lint`. They need -count 1 because the end-to-end tests build the
# programs themselves, so Go's test cache would not notice a change to those.
TEST = test -vet=off -count 1

test:
	scripts/install-deps git busybox-static
	$(GO) $(TEST) -timeout 30m ./...

# `make test`, and then both tiers under the race detector. The drivers' contract is left out of
# that second run, because it compares whole memories, which the race detector makes too slow.
#
# The packages under internal run on one thread there. Many use the clock of testing/synctest, and Go's
# race detector can crash when two threads fire that clock's timers at once (golang/go#78156). The
# end-to-end tests' daemon has the race detector on every core.
test-all: test test-tools package simulate
	build/venv/bin/pytest -q sdk/python
	npm --prefix sdk/typescript test
	RAMET_TEST_ALL=1 go $(TEST) -race -timeout 30m -cpu 1 -parallel 4 ./internal/...
	RAMET_TEST_ALL=1 go $(TEST) -race -timeout 60m $$(go list ./... | grep -v -e /internal/ -e /e2e/contract)

# Installs what the second tier needs. The C compiler is for the race detector.
test-tools: sdks
	scripts/install-deps postgresql gcc libc6-dev busybox-static rsync curl openssl chromium xvfb openbox iproute2 systemd
	scripts/install-conda seaweedfs etcd kubernetes-server kubernetes-client kubernetes-helm

# Installs the .deb on this system, as root or with sudo, tests it and purges it. `make test-all`
# tests the packages without installing them, and leaves this to CI and to those who ask for it.
test-package: package
	scripts/install-deps ca-certificates systemd
	RAMET_TEST_ALL=1 $(GO) $(TEST) -timeout 20m ./deploy -run '^TestDeb$$' -install

HISTORIES = 2000
SEED = 0

# Runs HISTORIES random histories on fake VMs, starting at SEED. `make test` runs only a few.
simulate:
	$(GO) $(TEST) -timeout 2h ./internal/engine/simulation -histories $(HISTORIES) -seed $(SEED)

# Runs the end-to-end tests at their full sizes (1 GiB of output, 2,000 connections, 1,000 kills),
# with the long ones that no other target runs, and many more random histories.
soak: test-tools
	RAMET_TEST_ALL=1 go $(TEST) -race -timeout 4h ./e2e -soak
	RAMET_TEST_ALL=1 $(GO) $(TEST) -timeout 4h ./e2e/contract -soak
	$(MAKE) --no-print-directory simulate HISTORIES=50000

FUZZTIME = 1m

# Runs each fuzzer for FUZZTIME.
fuzz:
	grep -rHoE '^func Fuzz\w+' internal | while IFS=': ' read -r file _ name; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

# Runs the tests with KVM inside an emulated host. RUN picks tests by name, and VMM picks one VMM.
# docs/internals/lab.md describes the lab.
lab:
	scripts/install-deps qemu-utils
	$(GO) run ./e2e/lab -run '$(value RUN)' -vmm '$(VMM)' $(if $(HEAVY),-heavy)

PYTHON_FILES = --config sdk/python/pyproject.toml sdk e2e examples

LINTER = $(GO) tool -modfile=tools/go.mod golangci-lint

# Compiles golangci-lint. This is a target of its own so that `make -j lint` builds the SDKs meanwhile.
linter:
	$(LINTER) version

# Runs the linters and the checks of formatting for every language.
lint: sdks linter
	build/venv/bin/ruff check $(PYTHON_FILES)
	build/venv/bin/ruff format --check $(PYTHON_FILES)
	build/venv/bin/mypy --config-file sdk/python/pyproject.toml sdk/python/src
	npm --prefix sdk/typescript run lint
	npm --prefix web run lint
	$(LINTER) run
	shellcheck .ci/run scripts/* deploy/debian/* $$(find examples internal -name '*.sh')
	go mod tidy -diff
	go -C tools mod tidy -diff

# Rewrites the generated files.
generate:
	go test ./internal/frontend/httpapi ./internal/engine/branch ./internal/cli ./docs -update
	scripts/generate-sdks
