// Package testenv holds what tests need to know about the way they were started. Only tests import it.
//
// The tests come in two tiers. A plain `go test ./...`, which is what `make test` runs, needs only Go
// and the distribution's packages, and skips every test that calls [OnlyInTestAll]. With
// RAMET_TEST_ALL=1, which `make test-all` sets, those tests run too.
package testenv

import (
	"os"
	"os/signal"
	"syscall"
	"testing"
)

// OnlyInTestAll skips the test unless RAMET_TEST_ALL is 1. The reason completes the sentence
// "This test ...", as in "needs Postgres". A test that goes on must fail, not skip, if a tool is missing.
func OnlyInTestAll(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("RAMET_TEST_ALL") != "1" {
		t.Skipf("This test %s. `make test-all` runs it, and after that so does `RAMET_TEST_ALL=1 go test`.", reason)
	}
}

// ResetSignalsInChildren makes the programs that this process starts heed SIGHUP and SIGINT.
//
// nohup starts a process with SIGHUP ignored, and a script's `&` with SIGINT ignored. A child inherits
// an ignored signal, but not a handler. A handler that drops the signal therefore leaves this process
// as deaf as it was asked to be, and gives each child the default action.
func ResetSignalsInChildren() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}
