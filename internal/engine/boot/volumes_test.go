package boot_test

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// dataWriter is a service whose file /data/starts shows whether /data was mounted when it started.
var dataWriter = api.Service{Cmd: []string{"echo started >>/data/starts; sleep 1000000"}}

// createData makes an empty volume, and returns the mounts that put it at /data.
func createData(r *Rig) []api.VolumeMount {
	r.T.Helper()
	_, err := r.Volumes.Create(r.Ctx, "data", strings.NewReader(""), false)
	Must(r.T, err)
	return []api.VolumeMount{{Name: "data", Path: "/data"}}
}

// wantStartedInVolume checks that dataWriter has written to the branch's volume, once.
func wantStartedInVolume(r *Rig, what, b string) {
	r.T.Helper()
	Equal(r.T, "the volume of "+what, r.Sh(b, "cat /data/starts; true"), "started")
}

func TestASpawnMountsItsVolumesBeforeTheServiceOfAStartedImage(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: dataWriter, Started: true})
		mounts := createData(r)
		for _, start := range []bool{true, false} {
			b := spawnDB(r, api.SpawnRequest{Start: start, Volumes: mounts})
			wantStartedInVolume(r, "the spawn", b)
			_, err := r.Mounts.Detach(r.Ctx, b, "data")
			Must(t, err)
			Equal(t, "what the volume covered", r.Sh(b, "cat /data/starts; true"), "")
		}
	})
}

func TestAStartOfACommitNeverLeavesItsServiceWithoutItsVolumes(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: dataWriter})
		running := spawnDB(r, api.SpawnRequest{Start: true})
		req := api.SpawnRequest{Start: true, Volumes: createData(r), Shape: api.Shape{VCPU: 2, MemoryBytes: 1 << 30}}
		cold, err := r.Creator.SpawnFrom(r.Ctx, running, req)
		Must(t, err)
		wantStartedInVolume(r, "a spawn in another shape", cold.ID)

		req.Shape = api.Shape{}
		_, err = r.Creator.SpawnFrom(r.Ctx, running, req)
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "runs already")
	})
}

func TestAVolumeThatABootCannotMountIsReported(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: dataWriter})
		mounts := createData(r)
		for _, start := range []bool{false, true} {
			b := spawnDB(r, api.SpawnRequest{Start: start, Volumes: mounts})
			// A fake guest refuses to mount at a file.
			r.Sh(b, "echo in the way >/data")
			want := []string{"the volume data is not mounted at /data", "not a directory"}
			if start {
				want = append(want, "the service was not started")
			}

			fork := coldFork(r, b)
			head, err := r.Commits.Resolve(r.Ctx, fork.Head)
			Must(t, err)
			wantText(t, "the cold fork's message", head.Commit.Message, want...)
			Equal(t, "what the cold fork's service wrote", r.Sh(fork.ID, "cat /data/starts; true"), "")

			_, _ = r.Do(b, Line("reboot -f"))
			Equal(t, "what the service wrote after the reboot", r.Sh(b, "cat /data/starts; true"), "")
			wantText(t, "the branch's reason", r.Show(b).Reason, want...)
		}
	})
}

func TestAVolumeIsNotSavedUntilABootMountsItAgain(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Volumes: createData(r)})
		Must(t, err)
		save := func(b string) error {
			_, err := r.Mounts.Save(r.Ctx, b, "data", api.SaveVolumeRequest{Force: true})
			return err
		}
		r.Sh(b.ID, "echo in the way >/data")
		unmounted := coldFork(r, b.ID).ID
		faulttest.WantRefusal(t, save(unmounted), api.CodeFileFailed, "is not mounted")
		r.Sh(unmounted, "rm /data")
		Must(t, save(coldFork(r, unmounted).ID))
	})
}
