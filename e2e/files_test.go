package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestFileOperationsAreCommits(t *testing.T) {
	h := newHost(t)
	b := h.ok("spawn")
	ctx := t.Context()
	const name = "-a b\n\xff%?&#$(x) "
	equal(t, "write", h.feed(strings.NewReader("one"), "files", "write", b+":new/"+name, "--mode", "4750"), result{})
	written := h.show(b).Head
	equal(t, "overwrite", h.feed(strings.NewReader("two"), "files", "write", b+":/root/new/"+name), result{})
	files, err := h.client.ListFiles(ctx, b, "new")
	check(t, err)
	equal(t, "listed", fmt.Sprintf("%d %s %o %d", len(files), files[0].NameBytes, files[0].Mode, files[0].Size),
		"1 "+name+" 4750 3")
	h.ok("files", "mkdir", b+":/dev/shm/a/b")
	h.ok("files", "mv", b+":new", "/dev/shm/a/b/c")
	equal(t, "moved to another file system", h.ok("files", "read", b+":/dev/shm/a/b/c/"+name), "two")
	h.refused(api.CodeNotFound, "new", "files", "stat", b+":new")
	h.refused(api.CodeFileFailed, "not empty", "files", "rm", b+":/dev/shm/a")
	h.refused(api.CodeFileFailed, "is a directory", "files", "read", b+":/etc")
	h.ok("files", "rm", "-r", b+":/dev/shm/a")
	equal(t, "a commit for each change", len(asJSON[[]api.Commit](h, "log", b, "--kind", "files")), 5)
	equal(t, "in a fork", h.ok("files", "read", h.ok("fork", written)+":new/"+name), "one")
}

func TestWritesAreWholeOrNotAtAll(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	ctx := t.Context()
	read := func(branch string) string {
		content, err := h.client.ReadFile(ctx, branch, "/d/f")
		check(t, err)
		defer content.Close()
		sum := sha256.New()
		_, err = io.Copy(sum, content)
		check(t, err)
		return string(sum.Sum(nil))
	}
	var want string
	for _, size := range []int64{int64(scaled(16, 1024)) << 20, 0, 20_000} {
		sum := sha256.New()
		_, err := h.client.WriteFile(ctx, b, "/d/f",
			io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sum), ramet.KeepMode)
		check(t, err)
		want = string(sum.Sum(nil))
		equal(t, fmt.Sprint("the hash of ", size), read(b) == want, true)
	}

	r, w := io.Pipe()
	cut := make(chan error)
	go func() {
		_, err := h.client.WriteFile(ctx, b, "/d/f", r, ramet.KeepMode)
		cut <- err
	}()
	// This is more than all the buffers on the way hold, so a part has reached the guest.
	_, err := w.Write(bytes.Repeat([]byte("data"), 1<<20))
	check(t, err)
	halfway := h.ok("fork", h.ok("commit", b))
	w.CloseWithError(errors.New("cut"))
	equal(t, "a cut write fails", <-cut != nil, true)
	for _, branch := range []string{b, halfway} {
		equal(t, "the old content, and nothing else", fmt.Sprint(read(branch) == want, " ", h.sh(branch, "ls -A /d")), "true f")
	}
	_, err = h.client.WriteTree(ctx, b, "/d", iotest.OneByteReader(bytes.NewReader(bytes.Repeat([]byte("no tar"), 200))), false)
	equal(t, "no tar file", api.CodeOf(err), api.CodeInvalidRequest)
	h.sh(b, "touch /source /mounted; mount --bind /source /mounted")
	equal(t, "a mount", h.feed(strings.NewReader("in place\n"), "files", "write", b+":/mounted").code, 0)
	equal(t, "its content", h.sh(b, "cat /source"), "in place")
}

func TestCopyKeepsATree(t *testing.T) {
	heavy(t)
	h := newHost(t)
	dir := t.TempDir()
	b := h.ok("spawn")
	local(t, dir, `mkdir -p src/{empty,'a b'/ro}; cd src; echo one >'a b/ro/f'; echo two >$'\xff\n'; echo three >run
		ln run hard; ln -s /etc/passwd out; ln -s nowhere dangling
		chmod 750 run; chmod 555 'a b/ro'; touch -d 2001-01-01 run empty`)
	t.Cleanup(func() { _ = os.Chmod(dir+"/src/a b/ro", 0o755); _ = os.Chmod(dir+"/back/a b/ro", 0o755) })
	const describe = `export LC_ALL=C
		find . -mindepth 1 \( -type l -printf '%p %l\n' -o -type d -printf '%p %m %Ts\n' -o -printf '%p %m %Ts %n %s\n' \) | sort; cat run`
	want := local(t, dir+"/src", describe)

	h.ok("cp", dir+"/src", b+":/srv")
	equal(t, "one commit", len(asJSON[[]api.Commit](h, "log", b)), 2)
	equal(t, "into a folder", h.sh(b, "cd /srv/src; "+describe), want)
	h.ok("cp", dir+"/src", b+":/renamed")
	h.ok("cp", b+":/renamed", dir+"/back")
	equal(t, "and back", local(t, dir+"/back", describe), want)
	h.ok("cp", b+":/renamed/run", dir)
	equal(t, "one file", local(t, dir, "cat run"), "three")
	h.ok("cp", dir+"/src/.", b+":/tmp")
	equal(t, "a folder's content", h.sh(b, "stat -c %a /tmp /tmp/run"), "1777\n750")

	if os.Geteuid() == 0 {
		check(t, os.Lchown(filepath.Join(dir, "src", "out"), 12, 34))
		h.ok("cp", "-a", dir+"/src", b+":/owned")
		h.ok("cp", "-a", b+":/owned", dir+"/owned")
		equal(t, "owners", local(t, dir, "stat -c %u:%g owned/out"), "12:34")
	}
	h.ok("cp", b+":/sys/class/net/lo/mtu", dir+"/new/")
	h.ok("cp", b+":/proc/sys/kernel/ostype", dir+"/new/")
	h.ok("cp", dir+"/new", b+":~/tilde")
	equal(t, "files with no size, in the home", h.sh(b, "cat /root/tilde/*"), "65536\nLinux")
	h.refused(api.CodeNotFound, "nothing", "cp", b+":/nothing", dir)
	h.refused(api.CodeNotFound, "nothing", "cp", dir+"/nothing", b+":/")
}
