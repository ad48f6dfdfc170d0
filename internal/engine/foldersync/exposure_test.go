package foldersync

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/folder"
)

func newWorldWithASecret(t *testing.T) *world {
	w := newWorld(t)
	w.sh(client, `mkdir d e; printf '.env\nold\n' >.gitignore; echo key >e/.gitignore; echo secret | tee d/.env e/key`)
	w.sync(machine)
	return w
}

func (w *world) machineHasASecret() bool { return strings.Contains(w.show(machine), "secret") }

func TestAMachineCannotMakeTheClientSendWhatItIgnores(t *testing.T) {
	for name, tc := range map[string]struct{ change, left string }{
		"a rule is dropped":       {"echo old >.gitignore", "conflict .gitignore"},
		"the file is removed":     {"rm .gitignore", "conflict .gitignore"},
		"the file becomes a link": {"mv .gitignore x; ln -s x .gitignore", "conflict .gitignore"},
		"its folder is removed":   {"rm -r e", "conflict e/.gitignore"},
		"a rule is negated":       {"echo '!.env' >>.gitignore", "conflict .gitignore"},
		"a rule is negated below": {`printf '\xef\xbb\xbf!.e*\r\n' >d/.gitignore`, "conflict d/.gitignore"},
		"a rule is added":         {"echo d >>.gitignore", ""},
		"a rule is widened":       {"echo '.env*' >.gitignore", ""},
		"an idle rule is dropped": {"echo .env >.gitignore", ""},
		"another name is negated": {"echo '!.gitkeep' >>.gitignore", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithASecret(t)
			w.sh(machine, tc.change)
			w.equal("left alone", w.sync(client), tc.left)
			w.sync(machine)
			w.equal("the machine has a secret", w.machineHasASecret(), false)
		})
	}
}

func TestTheUserCanTakeRulesThatIgnoreLess(t *testing.T) {
	w := newWorldWithASecret(t)
	w.sh(machine, "rm .gitignore")
	w.equal("left alone", w.sync(client, ignoreFile), "")
	w.sync(machine)
	w.equal("the machine has a secret", w.machineHasASecret(), true)
}

func TestRulesThatChangeAfterTheirCheckAreNotWritten(t *testing.T) {
	w := newWorldWithASecret(t)
	w.sh(machine, "echo more >>.gitignore")
	w.sides[machine].Before = func(req folder.Request) bool {
		if req.Op == folder.OpDigest && req.Path == ignoreFile {
			w.sh(machine, "echo less >.gitignore")
		}
		return true
	}
	w.equal("left alone", w.sync(client), "failed .gitignore")
	w.equal("the client's rules", w.sh(client, "cat .gitignore"), ".env\nold")
}
