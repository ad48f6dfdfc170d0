package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// step runs a line, and returns its commit whatever its exit code.
func (h *host) step(branch, line string, flags ...string) string {
	h.Helper()
	e := asJSON[api.Exec](h, "exec", slices.Concat([]string{branch}, flags, []string{"--", line})...)
	if e.CommitID == "" {
		h.Fatalf("%q made no commit: %+v", line, e)
	}
	return e.CommitID
}

// summary gives a diff as lines such as "added /f" and "started sleep 9".
func summary(d api.Diff) string {
	var lines []string
	for _, f := range d.Files {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Change, " ", f.Path, " ", f.Omitted)))
	}
	for _, p := range d.Started {
		lines = append(lines, "started "+p.Command)
	}
	for _, p := range d.Ended {
		lines = append(lines, "ended "+p.Command)
	}
	return strings.Join(append(lines, d.Warnings...), "\n")
}

// diff returns the summary of `ramet diff ARGS`.
func (h *host) diff(args ...string) string {
	h.Helper()
	d := asJSON[api.Diff](h, "diff", args...)
	if d.To == "" {
		h.Fatalf("diff: %+v", h.ramet(append([]string{"diff"}, args...)...))
	}
	return summary(d)
}

// blame returns the depth and the change of each commit that `ramet blame` lists, as in "1 added, 3 changed".
func (h *host) blame(place string) string {
	h.Helper()
	var lines []string
	for _, e := range asJSON[api.Blame](h, "blame", place).Items {
		lines = append(lines, fmt.Sprint(e.Commit.Depth, " ", e.Change))
	}
	return strings.Join(lines, ", ")
}

// wantOnly checks that no throwaway machine or branch is left beside n running ones.
func (h *host) wantOnly(n int) {
	h.Helper()
	equal(h, "VMs", len(h.vmms()), n)
	equal(h, "running branches", len(asJSON[[]api.Branch](h, "ls", "--state", "running")), n)
	equal(h, "throwaway branches", strings.Contains(h.ok("ls", "--json"), "throwaway"), false)
}

// noWriteback starts a shell line after which the guest writes no page to its disk unasked.
const noWriteback = "echo 0 >/proc/sys/vm/dirty_writeback_centisecs; "

func TestBisectDiffAndBlameFindTheStepThatBrokeATest(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	steps := []string{h.show(b).Head}
	for n := 1; n <= 40; n++ {
		line := fmt.Sprintf("echo %d >note-%[1]d", n)
		switch n {
		case 1:
			line = `echo 'add() { echo $(($1 + $2)); }' >lib.sh
				echo '. ./lib.sh; echo "2 and 3 make $(add 2 3)"; [ $(add 2 3) = 5 ]' >test.sh`
		case 23:
			line = "sed -i 's/+/-/' lib.sh"
		}
		steps = append(steps, must(h.client.Run(t.Context(), b, api.ExecRequest{Command: line})).CommitID)
	}

	found := asJSON[api.Bisection](h, "bisect", b, "--", "sh", "test.sh")
	equal(t, "the first bad commit", found.FirstBad.ID, steps[23])
	equal(t, "the last good one", found.LastGood.ID, steps[22])
	equal(t, fmt.Sprint(len(found.Probes), " probes are at most 7"), len(found.Probes) <= 7, true)
	equal(t, "its diff", h.ok("diff", steps[23]), `changed  /root/lib.sh

--- a/root/lib.sh
+++ b/root/lib.sh
@@ -1,1 +1,1 @@
-add() { echo $(($1 + $2)); }
+add() { echo $(($1 - $2)); }`)
	equal(t, "blame", h.blame(b+":lib.sh"), "1 added, 23 changed")

	each := asJSON[api.Bisection](h, "bisect", steps[24], "--each", "--good", steps[21], "--",
		". ./lib.sh; add 2 3; . ./test.sh >&2")
	var scores []float64
	for _, p := range each.Probes {
		scores = append(scores, p.Score)
	}
	equal(t, "scores", fmt.Sprint(scores, each.FirstBad.Depth), "[5 -1 -1] 23")
	h.refused(api.CodeInvalidRequest, "ancestor", "bisect", steps[3], "--good", steps[5], "--", "true")
	h.refused(api.CodeInvalidCwd, "/nowhere", "bisect", b, "--cwd", "/nowhere", "--", "true")

	h.wantOnly(1)
	equal(t, "the head", h.show(b).Head, steps[40])
	equal(t, "the commits", len(asJSON[[]api.Commit](h, "log", b, "--graph")), 41)
}

func TestACommitIsReadAndComparedWithWhatWasOnlyInMemory(t *testing.T) {
	h := newFastHost(t)
	b := h.ok("spawn")
	first := h.step(b, noWriteback+"echo unsynced >/f; echo tmpfs >/dev/shm/f; "+
		"sleep 1d >/dev/null 2>&1 & until [ $(</proc/$!/comm) = sleep ]; do :; done")
	h.step(b, "echo later >/f; : >/dev/shm/f")
	h.ok("sleep", b)
	equal(t, "a file in the page cache", h.ok("cat", first+":/f"), "unsynced")
	equal(t, "the diff", h.diff(first), "added /dev/shm/f\nadded /f\nstarted sleep 1d")
	equal(t, "the branch", h.show(b).State, api.StateHibernated)
	h.wantOnly(0)
	if testing.Short() {
		return
	}
	equal(t, "a file on tmpfs", h.ok("cat", first+":/dev/shm/f"), "tmpfs")
	equal(t, "a branch's head", h.ok("cat", b+":/f"), "later")
	has(t, h.ok("files", "ls", b+"~1:/dev/shm"), "6 B")
	out := t.TempDir()
	h.ok("cp", first[:10]+":/dev/shm", out)
	equal(t, "a copy", string(must(os.ReadFile(out+"/shm/f"))), "tmpfs\n")
	equal(t, "blame on tmpfs", h.blame(b+":/dev/shm/f"), "1 added, 2 changed")
	h.refused(api.CodeNotFound, "/missing", "cat", first+":/missing")
	h.refused(api.CodeNotFound, "/missing", "blame", first+":/missing")
	h.refused(api.CodeInvalidRequest, "folder", "blame", first+":/etc")
	equal(t, "the branch", h.show(b).State, api.StateHibernated)

	writer := h.ok("fork", first)
	// With real-time priority it would be far ahead before the agent of a copy could stop it.
	busy := h.step(writer, "while :; do echo $((n++)) >>/log; done & until [ -s /log ]; do :; done; chrt -fp 1 $!")
	h.ok("sleep", writer)
	lines := strings.Count(h.ok("cat", busy+":/log"), "\n")
	equal(t, "a busy writer's log, read again", strings.Count(h.ok("cat", busy+":/log"), "\n"), lines)
	has(t, h.ok("diff", busy, "--path", "/log"), fmt.Sprintf("@@ -0,0 +1,%d @@", lines+1))

	h.forge(b, func(fp *api.Fingerprint) { fp.CPU = "another-cpu" })
	r := h.ramet("cat", b+":/etc/debian_version")
	equal(t, fmt.Sprintf("from the disk alone: %+v", r), r.code == 0 && r.stdout != "", true)
	has(t, r.stderr, "warning: ", "another-cpu")
	h.refused(api.CodeNotFound, "from its disk", "cat", b+":/dev/shm/f")
	d := asJSON[api.Diff](h, "diff", first, b)
	equal(t, "a diff with it: "+summary(d),
		len(d.Warnings) == 1 && len(d.Ended) == 0 && !strings.Contains(summary(d), "/dev/shm"), true)
	h.wantOnly(0)
}

func TestADiffShowsEachKindOfChange(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	base := h.step(b, `mkdir -p /t/dir/sub /t/far; cd /t
		for f in same touched mode owner gone moved linked retyped resized mapped dir/sub/f; do echo $f >$f; done
		ln linked far/link; ln -s a symlink; head -c 2M /dev/zero | tr '\0' x >large
		echo plain >blocks; chattr -e blocks; seq 30000 >>blocks
		sleep 1d >/dev/null 2>&1 &
		mkfifo /dev/shm/go; python3 -c 'if 1:
			import mmap, os
			m = mmap.mmap(os.open("mapped", os.O_RDWR), 0); m[:1] = b"M"
			if not os.fork():
				open("/dev/shm/go").read(); m[1:2] = b"A"; open("/dev/shm/go", "w"); os.read(os.pipe()[0], 1)' >/dev/null 2>&1`)
	fork := h.ok("fork", base)
	h.step(b, `cd /t; cp -p same x; mv x same; touch touched; cat /etc/passwd >/dev/null
		chmod 600 mode; chown 7 owner; rm gone; mv moved far; echo more >>linked
		rm retyped; mkdir retyped; echo RESIZED >resized; mv dir folder; ln -sf b symlink
		echo y >>large; echo end >>blocks; printf 'a\0' >binary
		echo odd >$'odd\n\xff'; kill $(pgrep -x sleep); : >/dev/shm/go; cat /dev/shm/go`)
	d := asJSON[api.Diff](h, "diff", b)
	equal(t, "the diff", summary(d), `added /t/binary binary
changed /t/blocks
removed /t/dir
removed /t/dir/sub
removed /t/dir/sub/f
changed /t/far/link
added /t/far/moved
added /t/folder
added /t/folder/sub
added /t/folder/sub/f
removed /t/gone
changed /t/large large
changed /t/linked
changed /t/mapped
changed /t/mode
removed /t/moved
added /t/odd`+"\n\uFFFD"+`
changed /t/owner
changed /t/resized
changed /t/retyped
changed /t/symlink
ended sleep 1d`)
	details := map[string]string{
		"/t/mapped":      "-Mapped\n+MApped\n",
		"/t/blocks":      " 30000\n+end\n",
		"/t/odd\n\uFFFD": "/t/odd\n\xff",
	}
	for _, f := range d.Files {
		has(t, f.Patch+string(f.PathBytes), details[f.Path])
	}
	equal(t, "one folder", h.diff(b, "--path", "/t/far/"), "changed /t/far/link\nadded /t/far/moved\nended sleep 1d")
	equal(t, "with itself", h.diff(b, b), "")

	h.step(fork, "echo other >/t/far/other; rm /t/gone")
	has(t, h.diff(fork, b, "--path", "/t/far", "--stat"), "changed /t/far/link\nadded /t/far/moved\nremoved /t/far/other\n")
	equal(t, "what both removed", h.diff(fork, b, "--path", "/t/gone"), "ended sleep 1d")
	equal(t, "blame of a removed file", h.blame(b+":/t/gone"), "1 added, 2 removed")
	equal(t, "blame of the image's file, through a symlink",
		asJSON[api.Blame](h, "blame", base+":/bin/sh").Path+" "+h.blame(base+":/bin/sh"), "/usr/bin/dash 0 added")

	dir := t.TempDir()
	check(t, os.Mkdir(dir+"/t", 0o700))
	check(t, os.WriteFile(dir+"/t/resized", []byte("resized\n"), 0o600))
	apply := exec.CommandContext(t.Context(), "git", "apply")
	apply.Dir = dir
	patch := h.ok("diff", b, "--path", "/t/resized") + "\n" + h.ok("diff", b, "--path", "/t/odd\n\xff") + "\n"
	apply.Stdin = strings.NewReader(patch)
	check(t, apply.Run())
	equal(t, "a patch that git applied",
		string(must(os.ReadFile(dir+"/t/resized")))+string(must(os.ReadFile(dir+"/t/odd\n\xff"))), "RESIZED\nodd\n")
}

// The guest's own listing is the oracle.
func TestDiffsAgreeWithTheGuestOverRandomChanges(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	h.ok("cp", must(filepath.Abs("testdata/churn.py")), b+":/churn.py")
	var commits []string
	var listings []map[string]string
	churn := func(branch string) {
		r := must(h.client.Run(t.Context(), branch,
			api.ExecRequest{Command: fmt.Sprint("python3 -I /churn.py ", len(commits))}))
		equal(t, string(r.Stderr), *r.ExitCode, 0)
		listing := map[string]string{}
		for line := range strings.Lines(string(r.Stdout)) {
			path, state, _ := strings.Cut(line, " ")
			listing[path] = state
		}
		commits = append(commits, r.CommitID)
		listings = append(listings, listing)
	}
	churn(b)
	fork := h.ok("fork", b)
	for i := range scaled(3, 40) {
		churn([]string{b, fork}[i%2])
	}
	for i, from := range commits {
		for j, to := range commits {
			var want []string
			for path, state := range listings[j] {
				if old := listings[i][path]; old != state {
					want = append(want, cmp.Or(map[string]string{"": "added "}[old], "changed ")+path)
				}
			}
			for path := range listings[i] {
				if listings[j][path] == "" {
					want = append(want, "removed "+path)
				}
			}
			slices.SortFunc(want, func(a, b string) int { return strings.Compare(strings.Fields(a)[1], strings.Fields(b)[1]) })
			got := must(h.client.Diff(t.Context(), to, api.DiffOptions{From: from, Stat: true}))
			equal(t, fmt.Sprint("from ", i, " to ", j), summary(got), strings.Join(want, "\n"))
			equal(t, "something differs", len(want) > 0, i != j)
		}
	}
}

func TestACommitHasItsConnectionsItsTraceAndItsMetadata(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	resolver, _ := serveNames(t)
	h := newFastHost(t, resolver)
	port := serveTCP(t, echo)
	b := h.ok("spawn", "--network", "allowlist", "--allow", "good.test,127.0.0.1:"+port)
	talk := "exec 3<>/dev/tcp/good.test/" + port + "; echo hello >&3; read <&3; : </dev/tcp/bad.test/80; /bin/cat /missing"
	talked := h.step(b, talk, "--trace", "--meta", "call=a=1", "--meta", "turn=7")
	quiet := h.step(b, "true", "--meta", "turn=7")
	h.restart(resolver)

	var made []string
	for _, c := range asJSON[api.Commit](h, "show", talked).Connections {
		made = append(made, fmt.Sprint(c.Protocol, " ", c.Name, " ", strings.HasSuffix(c.Address, ":"+port), c.Allowed,
			c.SentBytes, c.ReceivedBytes))
	}
	slices.Sort(made)
	equal(t, "connections", strings.Join(made, "\n"), "dns bad.test false false 0 0\ntcp good.test true true 6 6")
	equal(t, "the next commit's", len(asJSON[api.Commit](h, "show", quiet).Connections), 0)
	has(t, h.ok("show", talked), "refused: the branch's allowlist lacks it")

	trace := h.ok("replay", "--trace", talked)
	for _, want := range []string{`/cat   ["/bin/cat" "/missing"]`, `"/missing", 0x0, 00) = -1 ENOENT`, "connect(", "exit_group("} {
		has(t, trace, want)
	}
	h.refused(api.CodeNotFound, "no trace", "replay", "--trace", quiet)

	other := h.another()
	file := t.TempDir() + "/export"
	h.ok("export", talked, file)
	imported := must(other.client.FindCommits(t.Context(), other.ok("import", file), map[string]string{"call": "a=1"}))[0]
	equal(t, "after an import",
		fmt.Sprint(len(imported.Connections), len(asJSON[[]api.Commit](other, "find", "turn=7"))), "2 1")
	has(t, fmt.Sprint(must(other.client.GetTrace(t.Context(), imported)).Programs), "/missing")
}

func TestCommitsAreFoundByTheirMetadata(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	first := h.step(b, "true", "--meta", "call=a=1", "--meta", "turn=7")
	second := h.step(b, "true", "--meta", "turn=7")
	h.ok("files", "mkdir", b+":/d", "--meta", "call=mkdir")
	manual := h.ok("commit", b, "--meta", "call=by hand")
	fork := h.ok("fork", first)
	h.step(fork, "true", "--meta", "turn=7")
	h.restart()

	find := func(args ...string) (ids []string) {
		for _, c := range asJSON[[]api.Commit](h, "find", args...) {
			ids = append(ids, c.ID)
		}
		return ids
	}
	equal(t, "by two keys", fmt.Sprint(find("turn=7", "call=a=1")), fmt.Sprint([]string{first}))
	equal(t, "in the org", len(find("turn=7")), 3)
	equal(t, "in a branch", fmt.Sprint(find("turn=7", "--in", b)), fmt.Sprint([]string{first, second}))
	equal(t, "a manual commit", fmt.Sprint(find("call=by hand")), fmt.Sprint([]string{manual}))
	equal(t, "a commit of files", len(find("call=mkdir")), 1)
	equal(t, "a part of a value", len(find("call=a")), 0)
}
