package ramet

import (
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/ramet-vm/ramet/api"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The tests of `ramet start`, in internal/cli, run this client against the real command.
func TestAFailureOfTheStartCommandIsTheCallsError(t *testing.T) {
	const refuses = `[ "$*" = "start --json" ] && [ "$RAMET_HOME" = "$(dirname "$0")" ] &&
		echo '{"error": {"code": "store_refused", "message": "too new"}}'; exit 1`
	for script, want := range map[string]api.Code{
		refuses:                 api.CodeStoreRefused,
		"echo what >&2; exit 2": api.CodeUnavailable,
		"":                      api.CodeMissingTool,
	} {
		home := t.TempDir()
		binary := filepath.Join(home, "ramet")
		if script != "" {
			wantCode(t, os.WriteFile(binary, []byte("#!/bin/sh\n"+script), 0o700), "")
		}
		client, err := NewWithConfig(Config{Home: home, Binary: binary})
		wantCode(t, err, "")
		_, err = client.Status(t.Context())
		wantCode(t, err, want)
	}
}

func TestHome(t *testing.T) {
	t.Setenv("RAMET_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	// Each variable overrides those before it.
	for _, step := range []struct{ variable, value, want string }{
		{"HOME", "/u", "/u/.local/state/ramet"},
		{"XDG_STATE_HOME", "/x", "/x/ramet"},
		{"RAMET_HOME", "/r/", "/r"},
	} {
		t.Setenv(step.variable, step.value)
		if got, err := Home(""); got != step.want || err != nil {
			t.Errorf("with %s: %q, %v", step.variable, got, err)
		}
	}
	if got, _ := Home("/given"); got != "/given" {
		t.Errorf("got %q", got)
	}
}
