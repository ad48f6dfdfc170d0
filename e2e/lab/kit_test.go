package main

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

func TestAProgramThatHangsUpItsGroupEndsOnlyItself(t *testing.T) {
	testenv.ResetSignalsInChildren()
	// It hangs up only a group that it leads, so that a failure spares whoever runs the test.
	const script = `read -r _ _ _ _ group _ </proc/$$/stat; [ "$group" = $$ ] && kill -s HUP 0`
	if err := command(t.Context(), "sh", "-c", script); err == nil || !strings.Contains(err.Error(), "signal: hangup") {
		t.Fatalf("got %v, want the program's own hangup", err)
	}
}
