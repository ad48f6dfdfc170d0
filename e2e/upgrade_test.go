package e2e

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

const (
	// firstRelease is the commit of Ramet's first release. Users have homes and exports that it wrote.
	firstRelease = "0392d9187f76f2f2a134cbda71b390981704d6e0"
	// firstReleaseProtocol is the version of the guest protocol that the first release's agent speaks.
	firstReleaseProtocol = 2
)

// buildRelease builds the programs of an earlier commit, and returns the path of its ramet.
// It uses the flags of `make build`, so that Go's cache already holds the dependencies.
func buildRelease(t *testing.T, commit string) string {
	t.Helper()
	run := func(dir, program string, args ...string) error {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		out, err := cmd.CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
		return nil
	}
	if err := run("..", "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		t.Fatalf("this test builds the commit %s, which this clone lacks. Fetch it with `git fetch origin %[1]s`.\n%v", commit, err)
	}
	dir := t.TempDir()
	source := filepath.Join(dir, "source.tar")
	check(t, run("..", "git", "archive", "--output", source, commit))
	check(t, run(dir, "tar", "-xf", source))
	check(t, run(dir, "go", "build", "-trimpath", "-buildvcs=false", "-o", "bin/", "./cmd/..."))
	return filepath.Join(dir, "bin", "ramet")
}

// commandLine runs a ramet command that must succeed, and returns what it printed.
type commandLine func(args ...string) string

// through returns the command line of another build of ramet for the host's home. That build
// also starts the daemon, and gives its own agent to the guests.
func (h *host) through(program string) commandLine {
	return func(args ...string) string {
		h.Helper()
		cmd := h.command(args...)
		cmd.Path = program
		cmd.Stdin = strings.NewReader("a-secret-value") // Only `secret set` reads it.
		r := h.finish(cmd)
		if r.code != 0 {
			h.Fatalf("%s %q: %+v", program, args, r)
		}
		return strings.TrimSuffix(r.stdout, "\n")
	}
}

// shellImage returns a file as from `docker save`, of an image with only a shell and a few
// tools. It is much quicker to store and to export than the default image.
func shellImage(t *testing.T) string {
	files := []entry{busybox(t)}
	for _, tool := range []string{"sh", "cat", "mkfifo", "sleep"} {
		files = append(files, link(tar.TypeSymlink, "bin/"+tool, "busybox"))
	}
	path := filepath.Join(t.TempDir(), "image.tar")
	image := makeImage(t, "amd64", v1.Config{Env: []string{"PATH=/bin"}}, files)
	check(t, tarball.WriteToFile(path, name.MustParseReference("shell"), image))
	return path
}

// fillHome has a release write a home in which the branch dev sleeps. Its machine has a file on
// the disk, a file on tmpfs, a background process, and a detached command that waits for /go.
func fillHome(t *testing.T, ramet commandLine) {
	ramet("org", "create", "other", "--vcpu", "3")
	ramet("key", "create", "--org", "other")
	ramet("secret", "set", "TOKEN", "--host", "example.com")

	ramet("spawn", "--name", "dev", "--image", shellImage(t), "--memory", "512M",
		"--label", "team=web", "--env", "V=é", "--network", "none", "--keep-last", "2")
	ramet("exec", "dev", "--", `echo one >/f; mkfifo /go; printf '1\377\n'`)
	ramet("tag", "dev", "early")
	ramet("exec", "dev", "--", `echo on-tmpfs >/dev/shm/f; sleep 9999 & echo $! >/pid; printf '2\377\n' >&2`)
	ramet("exec", "dev", "--detach", "--", "x=in-memory; read line </go; echo $x >/g; echo $x")
	ramet("exec", "dev", "--", "echo two >>/f; echo 3")
	ramet("sleep", "dev")
	ramet("gc")
}

// describeHistory returns the commits and the output of dev, as a release's command line shows them.
// It leaves out the fields that the first release lacks.
func describeHistory(t *testing.T, ramet commandLine) string {
	var commits []api.Commit
	check(t, json.Unmarshal([]byte(ramet("--json", "log", "dev")), &commits))
	var text strings.Builder
	for _, c := range commits {
		fmt.Fprintf(&text, "%s %s %q %v %v %v expired=%t\n", c.ID, c.Kind, c.Command, c.Tags, c.CreatedAt, c.Shape, c.Expired)
	}
	return text.String() + ramet("--json", "replay", "dev")
}

// describeExport returns all that an export holds, with a digest of each commit's pages.
func describeExport(t *testing.T, export io.Reader) string {
	pages := must(store.Open(vfstest.New(), "/packs", seal.Key{}, store.NewCache(0)))
	r := must(bundle.NewReader(export))
	defer r.Close()
	var text strings.Builder
	fmt.Fprintln(&text, r.Name, r.Labels, r.Env, r.Image.Name, r.Network.Mode)
	check(t, r.Frames(func(f api.Frame) error {
		fmt.Fprintf(&text, "%d %s %s %q\n", f.Seq, f.Stream, f.ExecID, f.Data)
		return nil
	}))
	for _, c := range must(r.Commits(pages, func(bundle.Commit) error { return nil })) {
		sum := sha256.New()
		for _, v := range c.Volumes() {
			check(t, pages.Diff(t.Context(), store.Volume{}, v, func(first, _ int64, data []byte) error {
				_, err := sum.Write(append(fmt.Append(nil, v.Size, first), data...))
				return err
			}))
		}
		fmt.Fprintf(&text, "%s %s %q %v %d expired=%t %x\n",
			c.ID, c.Kind, c.Invocation.Command, c.Tags, c.CreatedAt.Unix(), c.Expired, sum.Sum(nil))
	}
	return text.String()
}

// The first release is built from git, and writes a home, an export and a backup on real VMs.
// Today's program then opens all three.
func TestWhatEarlierReleasesStoredStillOpens(t *testing.T) {
	heavy(t)
	skipPointlessRepeat(t)
	t.Parallel()
	upgraded := (&host{T: t, program: plain, env: []string{noSpares}}).another()
	old := upgraded.through(buildRelease(t, firstRelease))
	fillHome(t, old)
	export := filepath.Join(t.TempDir(), "dev.ramet")
	old("export", "dev", export)
	backup := filepath.Join(t.TempDir(), "home.tar")
	old("backup", backup)
	wantHistory := describeHistory(t, old)
	old("stop")

	equal(t, "the home's version", string(must(os.ReadFile(filepath.Join(upgraded.home, "format")))), "ramet-home 1\n")
	file := must(os.Open(export))
	defer file.Close()
	wantExport := describeExport(t, file)
	has(t, wantExport, "dev map[team:web] map[V:é]", " none\n", "stdout", `"1\xff\n"`, "stderr", `"2\xff\n"`, "[early]", "expired=true")

	wantTheSameBranch := func(h *host, what string) {
		t.Helper()
		h.ok("check", "--read-data")
		// A collection may free pages that no commit needs, such as those of a template that booted
		// with the old agent. The export below shows that every commit still has all of its own.
		collected := asJSON[api.Collected](h, "gc")
		collected.FreedBytes = 0
		equal(t, what+": collected rows", collected, api.Collected{})
		equal(t, what+": history and output", describeHistory(t, h.ok), wantHistory)
		exported := h.ramet("export", "dev", "-")
		equal(t, exported.stderr, exported.code, 0)
		equal(t, what+": exported again", describeExport(t, strings.NewReader(exported.stdout)), wantExport)
	}

	wantTheSameBranch(upgraded, "the home")
	equal(t, "retention", upgraded.show("dev").KeepLast, 2)
	has(t, upgraded.ok("secret", "ls"), "TOKEN")
	has(t, upgraded.ok("key", "ls", "--org", "other"), "key-")
	equal(t, "a quota", asJSON[[]api.Org](upgraded, "org", "ls")[1].Quotas.VCPU, 3)
	useOldMachine(upgraded)
	upgraded.ok("stop")

	imported := upgraded.another()
	imported.ok("import", export)
	wantTheSameBranch(imported, "the export")
	useOldMachine(imported)
	// That release kept these files in memory, so its disks have the image's.
	cold := imported.ok("fork", "dev", "--cold")
	equal(t, "a cold fork", imported.sh(cold, "echo $(cat /f /etc/resolv.conf; busybox head -1 /etc/hosts)"),
		"one two nameserver 192.0.0.1 127.0.1.1 "+cold)
	equal(t, "its diff, which has no file in /etc", imported.diff("dev", cold, "--path", "/etc"), "ended sleep 9999")

	// That release's backups hold their key, and its manual said to unpack them with tar.
	unpacked := upgraded.another()
	check(t, exec.CommandContext(t.Context(), "tar", "-xf", backup, "-C", unpacked.home).Run())
	unpacked.ok("check")
	restored := upgraded.another()
	restored.ok("restore-backup", backup)
	wantTheSameBranch(restored, "the backup")
	has(t, restored.ok("secret", "ls"), "TOKEN")
	equal(t, "the backup's machine", restored.sh("dev", "kill -0 $(cat /pid) && cat /dev/shm/f"), "on-tmpfs")
	restored.refused(api.CodeKeyNotSaved, "master key", "backup", backup)
}

// useOldMachine wakes the machine that fillHome left, whose memory holds the first release's agent.
func useOldMachine(h *host) {
	h.Helper()
	const goOn = `echo >/go; until [ -s /g ]; do sleep 0.1; done; kill -0 $(cat /pid) && echo $V $(cat /f /dev/shm/f /g)`
	equal(h, "the machine", h.sh("dev", goOn), "é one two on-tmpfs in-memory")
	h.awaitOutput("dev", "in-memory\n")

	written := h.feed(strings.NewReader("written"), "files", "write", "dev:/new")
	equal(h, written.stderr, written.code, 0)
	equal(h, "a file", h.ok("files", "read", "dev:/new"), "written")
	// This agent knows no holes, so they travel as zeros, and become holes again on the way out.
	dir := h.TempDir()
	local(h.T, dir, "truncate -s 64K holes")
	h.ok("cp", dir+"/holes", "dev:/holes")
	h.ok("cp", "dev:/holes", dir+"/back")
	equal(h, "a sparse file", local(h.T, dir, "stat -c '%s %b' back"), "65536 0")

	login := h.ramet("ssh", "dev", "-R", "9000:localhost:9000", "--", "cat /new")
	equal(h, "an SSH command", login.stdout, "written")
	has(h, login.stderr, "ramet fork --cold")

	fork := h.ok("fork", "dev")
	changed := h.step(fork, "echo three >>/f; echo changed >/dev/shm/f")
	equal(h, "a fork", h.sh(fork, "echo $(cat /f /new)"), "one two three written")
	has(h, h.diff(changed), "changed /f", "changed /dev/shm/f")
	equal(h, "a file of the tagged commit", h.ok("cat", "early:/f"), "one")

	commits := asJSON[[]api.Commit](h, "log", fork)
	equal(h, "the agent's protocol", commits[len(commits)-1].Fingerprint.Protocol, firstReleaseProtocol)
	h.ok("volume", "create", "v")
	has(h, h.ramet("volume", "attach", fork, "v:/v").stderr, "ramet fork --cold")
	h.ok("check")
}
