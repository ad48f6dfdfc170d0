package foldersync_test

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	et "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// withVolume returns a branch that has a volume at a folder, and a function that replaces the branch's
// copy by a new one. The volume has the file a.
func withVolume(r *et.Rig, folder string) (b string, attachAgain func()) {
	_, err := r.Volumes.Create(r.Ctx, "data", strings.NewReader(""), false)
	et.Must(r.T, err)
	b = r.NewBranch()
	attach := func() {
		_, err := r.Mounts.Attach(r.Ctx, b, api.VolumeMount{Name: "data", Path: folder})
		et.Must(r.T, err)
	}
	attach()
	r.Sh(b, "echo 1 >"+folder+"/a")
	_, err = r.Mounts.Save(r.Ctx, b, "data", api.SaveVolumeRequest{})
	et.Must(r.T, err)
	return b, func() {
		_, err := r.Mounts.Detach(r.Ctx, b, "data")
		et.Must(r.T, err)
		attach()
	}
}

func TestANewCopyOfAVolumeUndoesNothingOnTheClient(t *testing.T) {
	for _, test := range []struct{ mount, prefix string }{{"/app", ""}, {"/app/data", "data/"}} {
		et.Run(t, func(t *testing.T, r *et.Rig) {
			b, attachAgain := withVolume(r, test.mount)
			u := newUser(t, r)
			u.sync(b, api.SyncFromMachine)
			u.write(test.prefix+"a", "2")
			u.write(test.prefix+"b", "new")
			u.sync(b, api.SyncToMachine)

			attachAgain()
			result, err := u.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncFromMachine})
			et.Must(t, err)
			et.Equal(t, "the edited file", u.read(test.prefix+"a"), "2")
			et.Equal(t, "the new file", u.read(test.prefix+"b"), "new")
			et.Equal(t, "conflicts", len(result.Conflicts), 1)
		})
	}
}

func TestADetachRemovesNothingOnTheClient(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, _ := withVolume(r, "/app/data")
		u := newUser(t, r)
		u.write("code", "1")
		u.sync(b, api.SyncToMachine)
		u.sync(b, api.SyncFromMachine)
		_, err := r.Mounts.Detach(r.Ctx, b, "data")
		et.Must(t, err)
		r.Sh(b, "echo 2 >/app/code")
		u.sync(b, api.SyncFromMachine)
		et.Equal(t, "the volume's file", u.read("data/a"), "1")
		et.Equal(t, "a change beside the volume", u.read("code"), "2")
	})
}

func TestASaveKeepsTheRecordOfAVolume(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, _ := withVolume(r, "/app")
		u := newUser(t, r)
		u.sync(b, api.SyncFromMachine)
		r.Sh(b, "echo 2 >/app/a")
		_, err := r.Mounts.Save(r.Ctx, b, "data", api.SaveVolumeRequest{})
		et.Must(t, err)
		u.sync(b, api.SyncFromMachine)
		et.Equal(t, "the client's file", u.read("a"), "2")
	})
}
