package e2e

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// watchSync starts `ramet sync --watch`. next waits for a pass that has written something, and stop
// interrupts the watch.
func (h *host) watchSync(from, to string) (next func() api.SyncResult, stop func() result) {
	cmd := h.command("--json", "sync", "--watch", from, to)
	out, in, err := os.Pipe()
	check(h, err)
	defer in.Close()
	h.Cleanup(func() { _ = out.Close() })
	cmd.Stdout = in
	wait := h.begin(cmd)
	passes := json.NewDecoder(bufio.NewReader(out))
	next = func() (pass api.SyncResult) {
		for pass.Written == 0 {
			check(h, passes.Decode(&pass))
		}
		return pass
	}
	return next, func() result {
		check(h, cmd.Process.Signal(syscall.SIGINT))
		return wait()
	}
}

func TestSyncWithARealGuest(t *testing.T) {
	h := newHost(t)
	b := h.ok("spawn")
	dir := t.TempDir()
	local(t, dir, `umask 022; mkdir -p src/empty; cd src; echo 1 >run; chmod 751 run; ln -s run link; echo 1 >$'\xff'
		truncate -s 8M sparse; echo end >>sparse`)
	src, back := filepath.Join(dir, "src"), filepath.Join(dir, "back")
	h.ok("sync", src, b+":app")
	const describe = `find . -mindepth 1 -printf '%y %m %P %l\n' | LC_ALL=C sort; cksum sparse; test $(stat -c %b sparse) -lt 256`
	want := strings.TrimSpace(local(t, src, describe))
	equal(t, "in the guest", strings.TrimSpace(h.sh(b, "cd app; "+describe)), want)

	// Another spelling of the path has the same record, or this would be a conflict.
	local(t, src, "echo 2 >run")
	h.ok("sync", src, b+":~/app/")
	if !testing.Short() {
		changes := asJSON[api.Diff](h, "diff", b).Files
		equal(t, "the diff has the file, and not the record", len(changes) == 1 && changes[0].Path == "/root/app/run", true)
	}

	next, stop := h.watchSync(b+":app", back)
	next()
	equal(t, "copied back", strings.TrimSpace(local(t, back, describe)), want)
	for _, text := range []string{"3", "4"} {
		h.sh(b, "rm -r app/empty; mkdir app/empty; echo "+text+" >app/empty/f")
		eventually(t, "a change in a folder that was replaced arrives", func() bool {
			got, _ := os.ReadFile(filepath.Join(back, "empty/f"))
			return string(got) == text+"\n"
		})
	}
	equal(t, "the watch's exit code", stop().code, 0)
}

func TestSyncOnTheCommandLine(t *testing.T) {
	h := newFakeHost(t)
	b := h.ok("spawn")
	dir := t.TempDir()
	local(t, dir, "echo 1 | tee a b")
	has(t, h.ok("sync", dir, b+":/app", "--meta", "by=test"), "2 written (4 B), 0 removed, commit ")
	equal(t, "the commit's metadata", asJSON[[]api.Commit](h, "log", b, "--kind", "files")[0].Metadata["by"], "test")

	local(t, dir, "echo 2 | tee a b")
	h.sh(b, "echo 3 >/app/a")
	conflicted := h.ramet("sync", dir, b+":/app")
	equal(t, "the exit code of a conflict", conflicted.code, 1)
	has(t, conflicted.stderr, "conflict: a: it changed on both sides")
	equal(t, "the machine's files", h.sh(b, "cat /app/a; cat /app/b"), "3\n2")
	h.ok("sync", b+":/app", dir, "--overwrite", "./a")
	equal(t, "the machine's version is kept", strings.TrimSpace(local(t, dir, "cat a")), "3")

	local(t, dir, "echo 4 >a")
	next, stop := h.watchSync(dir, b+":/app")
	next()
	h.ok("hibernate", b)
	local(t, dir, "echo 5 >new; mv new a")
	eventually(t, "the change arrives", func() bool { return h.ok("cat", next().Commit.ID+":/app/a") == "5" })
	equal(t, "the watch's exit code", stop().code, 0)

	h.refused(api.CodeInvalidRequest, "exactly one side", "sync", dir, dir)
	h.refused(api.CodeInvalidRequest, "not a folder", "sync", dir+"/a", b+":/app")
	h.refused(api.CodeNotFound, "no folder", "sync", dir+"/missing", b+":/app")
	h.refused(api.CodeNotFound, "no such folder in the machine", "sync", b+":/missing", dir)
	h.refused(api.CodeNotFound, "no branch", "sync", dir, "nobody:/app")
}

func TestASyncNeedsAFullKeyAndEndsWithIt(t *testing.T) {
	s := newFakeTeam(t)
	b := s.ok("spawn")
	dir := t.TempDir()
	local(t, dir, "echo 1 >a")
	reader := asJSON[api.Key](s.host, "key", "create", "--read-only")
	s.as(reader.Secret).refused(api.CodeForbidden, "access", "sync", dir, b+":/app")

	key := asJSON[api.Key](s.host, "key", "create")
	user := s.as(key.Secret)
	wait := user.begin(user.command("sync", "--watch", dir, b+":/app"))
	eventually(t, "the first pass", func() bool { return len(asJSON[[]api.Commit](s.host, "log", b, "--kind", "files")) == 1 })
	s.ok("key", "revoke", key.ID)
	has(t, wait().stderr, "[unauthorized]")
}

func (x trio) anyHostPassesASyncOn() {
	dir := x.TempDir()
	id := x.a.ok("spawn", "--region", "a")
	for _, m := range []*member{x.a, x.b, x.c} {
		local(x.T, dir, "echo 1 >>count")
		m.user().ok("sync", dir, id+":/synced")
	}
	back := x.TempDir()
	x.b.user().ok("sync", id+":/synced", back)
	equal(x, "synced through every host", strings.TrimSpace(local(x.T, back, "wc -l <count")), "3")
	x.a.ok("release", id)
}
