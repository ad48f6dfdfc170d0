.PHONY: build web package sdks deps demo test test-raced test-drivers simulate test-package soak fuzz lab linter lint bench bench-fleet generate

# Without cgo both programs are static, as the guest's agent must be. Whatever needs
# no race detector is built the same way, so that a package is compiled only once.
GO = CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath" go

build:
	$(GO) build -o bin/ ./cmd/...

# The programs, with the web page in them.
web:
	scripts/build-web
	$(MAKE) --no-print-directory build

# A tarball and a .deb, in dist.
package:
	scripts/package

deps:
	scripts/install-deps

demo: deps
	scripts/build-web || echo "Going on without the web page." >&2
	$(MAKE) --no-print-directory build
	bin/ramet demo

bench: deps build
	bin/ramet bench

# The benchmark's part for a fleet, on a Postgres and an S3 of its own.
bench-fleet: deps
	scripts/install-deps postgresql curl
	scripts/install-conda seaweedfs
	go test ./e2e -count 1 -timeout 1h -v -soak -run TestBenchOfAFleet

# The packages go to dist, and are installed in build with the tools that test them.
# The tests and the linters need the web page too.
sdks:
	scripts/install-deps python3 python3-venv
	scripts/build-python
	scripts/build-typescript
	scripts/build-web
	scripts/build-e2b

# -race needs a C compiler.
TEST_DEPS = postgresql gcc libc6-dev busybox-static git rsync curl openssl chromium xvfb openbox iproute2 systemd
TEST_CONDA = seaweedfs etcd kubernetes-server kubernetes-client kubernetes-helm

# `make lint` has vet, so the tests leave it out.
# The tests on VMs build the agent and the CLI where Go's test cache does not see it, hence -count 1.
test: test-raced test-drivers simulate

test-raced: sdks
	scripts/install-deps $(TEST_DEPS)
	scripts/install-conda $(TEST_CONDA)
	build/venv/bin/pytest -q sdk/python
	npm --prefix sdk/typescript test
	go test -race -vet=off -count 1 -timeout 40m $$(go list ./... | grep -v /e2e/contract)

# These compare whole memories, which is too slow under the race detector.
test-drivers: deps
	$(GO) test -vet=off -count 1 -timeout 40m ./e2e/contract

HISTORIES = 2000
SEED = 0

# Random histories on fake VMs. test-raced runs a few of them under the race detector.
simulate:
	$(GO) test -vet=off -count 1 -timeout 2h ./internal/engine/simulation -histories $(HISTORIES) -seed $(SEED)

# This installs the .deb on this system, as root or with sudo, and purges it.
test-package: package
	scripts/install-deps ca-certificates
	$(GO) test -vet=off -count 1 -timeout 20m ./deploy -run 'TestDeb|TestTarball' -packages

# The tests on VMs, the long ones too, at their full sizes: 1 GiB of output, 2,000 connections, 1,000 kills.
soak: sdks
	scripts/install-deps $(TEST_DEPS)
	scripts/install-conda $(TEST_CONDA)
	go test -count 1 -timeout 4h ./e2e ./e2e/contract -soak
	$(MAKE) --no-print-directory simulate HISTORIES=50000

FUZZTIME = 1m

fuzz:
	grep -rHoE '^func Fuzz\w+' internal | while IFS=': ' read -r file _ name; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

# RUN picks tests, and VMM one of the VMMs. docs/lab.md has the rest.
lab:
	scripts/install-deps qemu-utils
	$(GO) run ./e2e/lab -run '$(value RUN)' -vmm '$(VMM)' $(if $(HEAVY),-heavy)

PYTHON_FILES = --config sdk/python/pyproject.toml sdk e2e examples

LINTER = $(GO) tool -modfile=tools/go.mod golangci-lint

# With -j, it compiles while the SDKs install.
linter:
	$(LINTER) version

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

generate: sdks
	go test ./internal/frontend/httpapi ./internal/engine/branch -update
	build/venv/bin/python sdk/python/generate.py
