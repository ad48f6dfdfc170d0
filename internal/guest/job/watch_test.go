package job

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startJob serves a request in this process, and returns the host's end of the job.
func startJob(t *testing.T, req *guestproto.Request) *guestproto.Job {
	host, agent := net.Pipe()
	must(t, host.SetDeadline(time.Now().Add(time.Minute)))
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The End of a watch cannot be sent, since the host has closed the stream by then.
		_ = Serve(agent, uint32(os.Getuid()), uint32(os.Getgid()), "/")
	}()
	t.Cleanup(func() {
		must(t, host.Close())
		<-done
	})
	conn := guestproto.NewJob(host)
	conn.Holes = req.Holes
	must(t, conn.Send(req))
	return conn
}

func TestARecursiveWatchFollowsFoldersAsTheyComeAndGo(t *testing.T) {
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	watch := startJob(t, &guestproto.Request{Op: guestproto.OpWatch, Path: root, Recursive: true})
	wantEvent := func(change guestproto.Change, name string) {
		t.Helper()
		event, err := guestproto.Next[*guestproto.Event](watch)
		must(t, err)
		if event.Change != change || event.Name != name {
			t.Fatalf("got %+v, want change %d of %q", event, change, name)
		}
	}
	wantEvent(guestproto.Watching, "")

	must(t, os.Mkdir(at("old"), 0o755))
	wantEvent(guestproto.Created, "old")
	must(t, os.Symlink("nowhere", at("old/link")))
	wantEvent(guestproto.Created, "old/link")

	must(t, os.Rename(at("old"), at("new")))
	wantEvent(guestproto.Renamed, "old")
	wantEvent(guestproto.Created, "new")
	wantEvent(guestproto.Created, "new/link")
	must(t, os.Remove(at("new/link")))
	wantEvent(guestproto.Removed, "new/link")

	must(t, os.WriteFile(at("file"), nil, 0o644))
	wantEvent(guestproto.Created, "file")
	must(t, os.Chmod(at("file"), 0o600))
	wantEvent(guestproto.Chmodded, "file")
}
