.PHONY: build sdks deps demo test test-raced test-drivers soak fuzz lab lint bench generate

# Without cgo both programs are static, as the guest's agent must be.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

deps:
	scripts/install-deps

demo: deps build
	bin/ramet demo

bench: deps build
	bin/ramet bench

# The packages go to dist, and are installed in build with the tools that test them.
sdks:
	scripts/install-deps python3 python3-venv
	scripts/build-python
	scripts/build-typescript

# -race needs a C compiler.
TEST_DEPS = postgresql gcc libc6-dev busybox-static git rsync curl openssl

test: test-raced test-drivers

test-raced: sdks
	scripts/install-deps $(TEST_DEPS)
	build/venv/bin/pytest -q sdk/python
	npm --prefix sdk/typescript test
	go test -race -timeout 40m $$(go list ./... | grep -v /e2e/contract)

# These compare whole memories, which is too slow under the race detector.
test-drivers: deps
	go test -timeout 40m ./e2e/contract

# The tests on VMs at their full sizes: 1 GiB of output, 2,000 connections, 1,000 kills.
soak: sdks
	scripts/install-deps $(TEST_DEPS)
	go test -timeout 4h ./e2e ./e2e/contract -soak

FUZZTIME = 1m

fuzz:
	grep -rHoE '^func Fuzz\w+' internal | while IFS=': ' read -r file _ name; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

# RUN picks tests, and VMM one of the VMMs. docs/lab.md has the rest.
lab:
	scripts/install-deps qemu-utils
	go run ./e2e/lab -run '$(value RUN)' -vmm '$(VMM)' $(if $(HEAVY),-heavy)

PYTHON_FILES = --config sdk/python/pyproject.toml sdk e2e examples

lint: sdks
	build/venv/bin/ruff check $(PYTHON_FILES)
	build/venv/bin/ruff format --check $(PYTHON_FILES)
	build/venv/bin/mypy --config-file sdk/python/pyproject.toml sdk/python/src
	npm --prefix sdk/typescript run lint
	go tool -modfile=tools/go.mod golangci-lint run
	shellcheck .ci/run scripts/* $$(find examples internal -name '*.sh')
	go mod tidy -diff
	go -C tools mod tidy -diff

generate: sdks
	go test ./internal/server ./internal/branch -update
	build/venv/bin/python sdk/python/generate.py
