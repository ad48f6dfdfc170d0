package foldersync

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/engine/lent/lenttest"
	"github.com/ramet-vm/ramet/internal/folder"
)

// These tests run passes between folders of this computer, with the lender that a guest has too.

// world is two folders and their record.
type world struct {
	*testing.T
	sides  [2]lenttest.Client
	record lenttest.Client
	bases  *lru.Cache[baseKey, []byte]
}

func newWorld(t *testing.T) *world {
	lend := func() lenttest.Client { return lenttest.Client{Dir: t.TempDir(), Writable: true} }
	return &world{T: t, sides: [2]lenttest.Client{lend(), lend()}, record: lend(), bases: newBaseCache()}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if got != want {
		w.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// sh runs a shell line in one side's folder, and returns what it printed.
func (w *world) sh(at side, line string) string {
	w.Helper()
	cmd := exec.CommandContext(w.Context(), "bash", "-ec", "umask 022; "+line)
	cmd.Dir = w.sides[at].Dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v: %s", line, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) try(receiver side, overwrite ...string) (api.SyncResult, error) {
	p := pass{
		volumes:      func(context.Context) (notes, error) { return nil, nil },
		folders:      [2]*lent.Folder{w.sides[client].Lend(w.T), w.sides[machine].Lend(w.T)},
		record:       recordSource{files: w.record.Lend(w.T), bases: w.bases},
		receiver:     receiver,
		overwrite:    overwrite,
		meter:        newMeter(func(api.Task) {}),
		beforeChange: func(context.Context, bool) error { return nil },
	}
	return p.run(w.Context())
}

// sync makes a pass, and returns the paths that it left alone, such as "conflict a, kept b".
func (w *world) sync(receiver side, overwrite ...string) string {
	w.Helper()
	result, err := w.try(receiver, overwrite...)
	w.must(err)
	var left []string
	for _, p := range result.Conflicts {
		left = append(left, "conflict "+p.Path)
	}
	for _, p := range result.Failures {
		left = append(left, "failed "+p.Path)
	}
	for _, path := range result.Kept {
		left = append(left, "kept "+path)
	}
	return strings.Join(left, ", ")
}

// entries describes what is at each path of one side. A usual mode is left out.
func (w *world) entries(at side) map[string]string {
	w.Helper()
	found := map[string]string{}
	root := w.sides[at].Dir
	w.must(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		text, usual := "/", fs.FileMode(0o755)
		if target, err := os.Readlink(path); err == nil {
			text, usual = ">"+target, info.Mode().Perm()
		} else if !info.IsDir() {
			content, err := os.ReadFile(path)
			w.must(err)
			text, usual = "="+strings.TrimSpace(string(content)), 0o644
		}
		if info.Mode().Perm() != usual {
			text += fmt.Sprintf("(%o)", info.Mode().Perm())
		}
		found[path[len(root)+1:]] = text
		return nil
	}))
	return found
}

// show returns one side as text, such as "a=1 d/ d/link>a run=2(755)".
func (w *world) show(at side) string {
	w.Helper()
	entries := w.entries(at)
	var all []string
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		all = append(all, path+entries[path])
	}
	return strings.Join(all, " ")
}

func TestWhatAPassDoesWithEachChange(t *testing.T) {
	const start = "echo 1 >a; mkdir d; echo 1 >d/f"
	for name, tc := range map[string]struct{ sender, receiver, overwrite, want, left string }{
		"an edit":                   {sender: "echo 2 >a", want: "a=2 d/ d/f=1"},
		"removals":                  {sender: "rm -r a d; echo 2 >n", want: "n=2"},
		"an emptied sender":         {sender: "rm -r a d", want: "a=1 d/ d/f=1", left: "conflict a, conflict d"},
		"an emptied sender, meant":  {sender: "rm -r a d", overwrite: "."},
		"a new file system":         {sender: "rm -r a d; mkdir lost+found", want: "a=1 d/ d/f=1 lost+found/", left: "conflict a, conflict d"},
		"modes":                     {sender: "chmod 755 a; chmod 700 d", want: "a=1(755) d/(700) d/f=1"},
		"setuid":                    {sender: "chmod 4755 a", want: "a=1(755) d/ d/f=1"},
		"a link and a new folder":   {sender: "ln -s /etc l; mkdir -p e/e", want: "a=1 d/ d/f=1 e/ e/e/ l>/etc"},
		"types":                     {sender: "rm -r a d; mkdir a; echo 2 >a/f; ln -s a d", want: "a/ a/f=2 d>a"},
		"a file for a folder":       {sender: "rm -r d a; echo 2 >d; ln -s d a", want: "a>d d=2"},
		"a name that is not UTF-8":  {sender: `mv a $'\xff'`, want: "d/ d/f=1 \xff=1"},
		"a pipe":                    {sender: "mkfifo p", want: "a=1 d/ d/f=1"},
		"the receiver's edit":       {receiver: "echo 2 >a; echo 3 >own", want: "a=2 d/ d/f=1 own=3", left: "kept a"},
		"the receiver's removal":    {receiver: "rm -r d", want: "a=1", left: "kept d"},
		"the same edit":             {sender: "echo 2 >a", receiver: "echo 2 >a", want: "a=2 d/ d/f=1"},
		"two edits":                 {sender: "echo 2 | tee a d/f", receiver: "echo 3 >a", want: "a=3 d/ d/f=2", left: "conflict a"},
		"two new files":             {sender: "echo 2 >n", receiver: "echo 3 >n", want: "a=1 d/ d/f=1 n=3", left: "conflict n"},
		"a removal and an edit":     {sender: "rm -r d", receiver: "echo 3 >d/f", want: "a=1 d/ d/f=3", left: "conflict d/f"},
		"an edit and a removal":     {sender: "echo 2 >a", receiver: "rm a", want: "d/ d/f=1", left: "conflict a"},
		"a removal and a new file":  {sender: "rm -r d", receiver: "echo 3 >d/n", want: "a=1 d/ d/n=3"},
		"new in a removed folder":   {sender: "echo 2 >d/n", receiver: "rm -r d", want: "a=1 d/ d/n=2", left: "kept d/f"},
		"an edit and a mode":        {sender: "echo 2 >a", receiver: "chmod 600 a", want: "a=2(600) d/ d/f=1"},
		"two modes":                 {sender: "chmod 755 a", receiver: "chmod 600 a", want: "a=1(600) d/ d/f=1", left: "conflict a"},
		"a file for a used folder":  {sender: "rm -r d; echo 2 >d", receiver: "echo 3 >d/n", want: "a=1 d/ d/n=3", left: "conflict d"},
		"a folder became a link":    {sender: "echo 2 >d/f", receiver: "mv d e; ln -s e d", want: "a=1 d>e e/ e/f=1", left: "conflict d"},
		"an emptied receiver":       {receiver: "rm -r a d", want: "a=1 d/ d/f=1"},
		"overwrite":                 {sender: "echo 2 | tee a d/f", receiver: "echo 3 | tee a d/f", overwrite: "d", want: "a=3 d/ d/f=2", left: "conflict a"},
		"overwrite all":             {sender: "rm a", receiver: "echo 3 | tee a own; rm -r d", overwrite: ".", want: "d/ d/f=1 own=3"},
		"ignored from now on":       {sender: "echo d >.gitignore; rm -r d", want: ".gitignore=d a=1 d/ d/f=1"},
		"ignored by the receiver":   {sender: "rm -r d", receiver: "echo f >.gitignore", overwrite: ".", want: ".gitignore=f a=1 d/ d/f=1"},
		"a repository's own folder": {sender: "mkdir .git d/.GIT; echo 2 >.git/config", want: "a=1 d/ d/f=1"},
	} {
		for _, receiver := range []side{machine, client} {
			t.Run(name+" "+receiver.where(), func(t *testing.T) {
				w := newWorld(t)
				w.sh(client, start)
				w.equal("the first pass", w.sync(machine), "")
				w.sh(receiver.other(), tc.sender)
				w.sh(receiver, tc.receiver)
				w.equal("left alone", w.sync(receiver, strings.Fields(tc.overwrite)...), tc.left)
				w.equal("the receiver", w.show(receiver), tc.want)

				again, err := w.try(receiver)
				w.must(err)
				w.equal("changes of another pass", again.Written+again.Removed, 0)
				w.equal("its conflicts", len(again.Conflicts), strings.Count(tc.left, "conflict"))
			})
		}
	}
}

func TestAFirstPassOntoExistingFiles(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "echo 1 | tee same other; chmod 755 same")
	w.sh(machine, "echo 1 >same; echo 2 | tee other own")
	w.equal("left alone", w.sync(machine), "conflict other")
	w.equal("the machine", w.show(machine), "other=2 own=2 same=1(755)")
}

func TestAFirstPassOpensNothingThatIsPrivate(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "mkdir -m 700 d; echo 1 >key; chmod 600 key")
	w.sh(machine, "mkdir d; echo 1 | tee key d/f")
	for range 2 {
		w.equal("left alone", w.sync(client), "conflict d, conflict key")
		w.equal("the client", w.show(client), "d/(700) d/f=1 key=1(600)")
	}
	w.equal("left alone in the other direction", w.sync(machine), "")
	w.equal("the machine", w.show(machine), "d/(700) d/f=1 key=1(600)")
}

func TestASenderThatWasUnmountedGoesOnAsBefore(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "mkdir d; echo 1 | tee a d/f")
	w.sync(machine)
	mounted := w.sides[client].Dir
	w.sides[client].Dir = t.TempDir()
	w.sync(machine)
	w.equal("the machine meanwhile", w.show(machine), "a=1 d/ d/f=1")
	w.sides[client].Dir = mounted
	w.sh(client, "rm a; echo 2 >d/f")
	w.equal("left alone", w.sync(machine), "")
	w.equal("the machine", w.show(machine), "d/ d/f=2")
}

func TestTwoFoldersSyncToOnePath(t *testing.T) {
	first := newWorld(t)
	second := newWorld(t)
	second.sides[machine] = first.sides[machine]
	first.sh(client, "echo 1 | tee first shared")
	second.sh(client, "echo 1 | tee second shared")
	first.sync(machine)
	second.sync(machine)
	second.sh(client, "echo 2 >shared")
	second.sync(machine)
	first.equal("the older folder", first.sync(machine), "kept shared")
	first.sh(client, "rm shared")
	first.equal("its removal", first.sync(machine), "conflict shared")
	first.equal("the machine", first.show(machine), "first=1 second=1 shared=2")
}

// settled makes every listed entry an hour old.
func settled(answer *folder.Answer) {
	for i := range answer.Entries {
		answer.Entries[i].Age = time.Hour
	}
}

func TestOnlyWhatChangedIsReadAndNothingIgnoredIsTouched(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "echo 'secret*' >.gitignore; mkdir secrets; echo 1 | tee secret.txt secrets/key; for i in {1..500}; do echo $i >$i; done")
	w.sh(machine, "mkdir secrets own; echo 2 >secret.txt")
	var asked [2][]string
	for at := range w.sides {
		w.sides[at].Edit = settled
		w.sides[at].Before = func(req folder.Request) bool {
			if strings.HasPrefix(req.Path, "secret") || req.Path == "own" {
				t.Errorf("a side got %s %s", req.Op, req.Path)
			}
			if req.Op == folder.OpDigest || req.Op == folder.OpRead && req.Path != ignoreFile {
				asked[at] = append(asked[at], string(req.Op)+" "+req.Path)
			}
			return true
		}
	}
	w.sync(machine)
	w.sync(machine)
	asked = [2][]string{}
	stored := 0
	w.record.Before = func(req folder.Request) bool {
		if req.Path == baseFile {
			t.Errorf("one change needs %s of the whole record", req.Op)
		}
		stored += len(req.Piece.Data)
		return true
	}
	w.sh(client, "echo changed >7")
	w.sync(machine)
	w.equal("what was read", fmt.Sprint(asked), "[[digest 7 read 7] []]")
	if stored > 200 {
		t.Errorf("one change wrote %d bytes of the record", stored)
	}
}

func TestAFileThatChangesTwiceInOneTickIsCarried(t *testing.T) {
	w := newWorld(t)
	w.sides[client].Edit = func(answer *folder.Answer) {
		for i := range answer.Entries {
			answer.Entries[i].Stamp = "one tick"
			answer.Entries[i].Age = 0
		}
	}
	for _, text := range []string{"1", "2"} {
		w.sh(client, "echo "+text+" >a")
		w.sync(machine)
		w.equal("the machine", w.show(machine), "a="+text)
	}
}

func TestAChangeDuringThePassIsNotOverwritten(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "echo 1 | tee a b")
	w.sync(machine)
	w.sh(client, "echo 2 | tee a b")
	w.sides[machine].Before = func(req folder.Request) bool {
		if req.Op == folder.OpStage && req.Path == "a" {
			w.sh(machine, "echo 3 >a")
		}
		return true
	}
	w.equal("left alone", w.sync(machine), "conflict a")
	w.equal("the machine", w.show(machine), "a=3 b=2")
}

func TestWhatCannotBeReadIsNamedAndNotRemoved(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "mkdir d; echo 1 | tee a d/f")
	w.sync(machine)
	w.sides[client].Edit = func(answer *folder.Answer) {
		if len(answer.Entries) == 1 {
			*answer = folder.Answer{Failure: "permission denied"}
		}
	}
	w.equal("left alone", w.sync(machine), "failed d")
	w.sides[client].Edit = nil
	w.sh(client, "echo 2 >d/f")
	w.equal("once it can be read", w.sync(machine), "")
	w.equal("the machine", w.show(machine), "a=1 d/ d/f=2")
}

const stagedName = ".ramet-sync-0123456789abcdef"

// Each run cuts a pass after one more request, and gives it no chance to store its record. The sender
// then changes again, so what the cut pass wrote equals neither side's last agreement nor the sender.
func TestAPassThatIsKilledLeavesNoFalseConflict(t *testing.T) {
	for cut, finished := 0, false; !finished; cut++ {
		w := newWorld(t)
		w.sh(client, "echo 1 | tee a b gone type stays; mkdir d; echo 1 >d/f")
		w.sync(machine)
		w.sh(client, "echo 2 | tee a b new; rm -r gone type d; mkdir type; echo 2 >type/f; ln -s a d")
		changes := 0
		w.sides[machine].Before = func(req folder.Request) bool {
			if req.Op == folder.OpList || req.Op == folder.OpDigest {
				return true
			}
			changes++
			return changes <= cut
		}
		w.record.Before = func(folder.Request) bool { return changes <= cut }
		_, err := w.try(machine)
		finished = err == nil

		w.sides[machine].Before, w.record.Before = nil, nil
		w.sh(machine, "echo half >"+stagedName)
		if finished {
			w.sh(machine, "rm "+stagedName)
		}
		w.sh(client, "echo 3 | tee a new type/f; echo 1 | tee b gone; ln -sfn b d")
		w.equal(fmt.Sprint("left alone after a cut at ", cut), w.sync(machine), "")
		w.equal("the machine", w.show(machine), w.show(client))
	}
}

func TestOnlyAStagedFileCountsAsTemporary(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "echo 1 >.ramet-sync-notes")
	w.sh(machine, "echo 2 | tee .ramet-sync-2027 "+stagedName)
	w.sides[machine].Edit = settled
	w.sync(machine)
	w.equal("the machine", w.show(machine), ".ramet-sync-2027=2 .ramet-sync-notes=1")
}

func TestAKilledPassGivesTheOtherDirectionNoLicence(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "echo 1 >a")
	w.sync(machine)
	w.sh(client, "echo 2 >a")
	w.sides[machine].Before = func(req folder.Request) bool { return req.Op != folder.OpWrite }
	if _, err := w.try(machine); err == nil {
		t.Fatal("the pass was not cut")
	}
	w.sides[machine].Before = nil
	w.equal("left alone", w.sync(client), "kept a")
	w.equal("the client", w.show(client), "a=2")
}

func TestADamagedRecordMakesAFirstPass(t *testing.T) {
	w := newWorld(t)
	w.sh(client, "echo 1 | tee a b")
	w.sync(machine)
	w.must(os.Truncate(filepath.Join(w.record.Dir, recentFile), 40))
	w.sh(client, "rm a; echo 2 >b")
	w.equal("left alone", w.sync(machine), "conflict b")
	w.equal("the machine", w.show(machine), "a=1 b=1")
}

func TestHolesAreKept(t *testing.T) {
	for _, receiver := range []side{machine, client} {
		w := newWorld(t)
		w.sh(receiver.other(), "truncate -s 4M f; echo middle >>f; truncate -s 8M f")
		result, err := w.try(receiver)
		w.must(err)
		w.equal("bytes sent", result.Bytes, int64(4096))
		w.equal("the content", w.sh(receiver, "cksum f"), w.sh(receiver.other(), "cksum f"))
		info, err := os.Stat(filepath.Join(w.sides[receiver].Dir, "f"))
		w.must(err)
		if blocks := info.Sys().(*syscall.Stat_t).Blocks; blocks > 256 {
			t.Errorf("the copy has %d blocks", blocks)
		}
	}
}

func TestAReadOnlyFolderIsWrittenInAndStaysReadOnly(t *testing.T) {
	w := newWorld(t)
	w.sides[client].Before = func(req folder.Request) bool {
		info, err := os.Stat(filepath.Join(w.sides[client].Dir, "d"))
		if req.Op == folder.OpWrite && (err != nil || info.Mode()&0o200 == 0) {
			t.Error("only root could write this file")
		}
		return true
	}
	for _, text := range []string{"1", "2"} {
		w.sh(machine, "mkdir -p d; chmod 755 d; echo "+text+" >d/f; chmod 555 d")
		w.equal("left alone", w.sync(client), "")
		w.equal("the client", w.show(client), "d/(555) d/f="+text)
	}
	w.sh(client, "chmod 755 d")
	w.sh(machine, "chmod 755 d")
}

// In a random history of edits on both sides and of passes in both directions, a file that a user
// wrote is overwritten or removed by a pass only if the other side has had it.
func TestNoHistoryLosesAChange(t *testing.T) {
	paths := []string{"a", "b", "a/x", "a/y", "a/x/z", "b/x"}
	for seed := range uint64(20) {
		w := newWorld(t)
		random := rand.New(rand.NewPCG(seed, 0))
		had := [2]map[string]bool{{}, {}}
		for n := range 60 {
			at := side(random.IntN(2))
			path := filepath.Join(w.sides[at].Dir, paths[random.IntN(len(paths))])
			// An edit fails if a file is in the way of its path, which is as good as any other.
			switch random.IntN(6) {
			case 0:
				_ = os.RemoveAll(path)
			case 1:
				_ = os.MkdirAll(path, 0o755)
			case 2, 3:
				_ = os.WriteFile(path, fmt.Append(nil, n), 0o644)
			default:
				before := w.entries(at)
				w.sync(at)
				after := w.entries(at)
				for name, text := range before {
					if text[0] == '=' && after[name] != text && !had[at.other()][name+text] {
						t.Fatalf("seed %d, step %d: %s%s was lost", seed, n, name, text)
					}
				}
			}
			for name, text := range w.entries(at) {
				had[at][name+text] = true
			}
		}
		if w.sync(machine, ".") == "" && w.sync(client, ".") == "" {
			w.equal(fmt.Sprint("the end of seed ", seed), w.show(machine), w.show(client))
		}
	}
}
