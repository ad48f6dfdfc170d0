version: "2"

run:
  tests: true

linters:
  default: none
  enable:
    - bodyclose
    - errcheck
    - errorlint
    - exhaustive
    - govet
    - modernize
    - noctx
    - staticcheck
    - unused
  settings:
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    rules:
      # A Close whose error matters, as after a write, is not deferred bare.
      - linters: [errcheck]
        source: '^\s*defer (.*\.Close\(\)|unix\.Close\(.*\))$'

formatters:
  enable:
    - gofumpt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
