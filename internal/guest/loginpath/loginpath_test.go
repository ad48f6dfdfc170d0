package loginpath

import (
	"os/exec"
	"testing"
)

func TestThePathScriptPutsALoginsPathInFront(t *testing.T) {
	for loginPath, want := range map[string]string{
		"":               "/usr/bin:/bin:/usr/games",
		"/my tools:/bin": "/my tools:/bin:/usr/bin:/usr/games",
	} {
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-uc", Script+`printf %s "$PATH"`)
		cmd.Env = []string{"PATH=/usr/bin:/bin:/usr/games", Variable + "=" + loginPath}
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("with %q, PATH is %q, %v; want %q", loginPath, got, err, want)
		}
	}
}
