package volumes_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/volumes"
)

// tarOf returns a tar file with the one file f.
func tarOf(r *Rig, text string) *bytes.Buffer {
	var file bytes.Buffer
	w := tar.NewWriter(&file)
	Must(r.T, w.WriteHeader(&tar.Header{Name: "f", Mode: 0o644, Size: int64(len(text))}))
	_, err := io.WriteString(w, text)
	Must(r.T, errors.Join(err, w.Close()))
	return &file
}

// noise returns text that hardly compresses.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// create makes the volume "data", whose file f has some text.
func create(r *Rig, text string) {
	r.T.Helper()
	_, err := r.Volumes.Create(r.Ctx, "data", tarOf(r, text), false)
	Must(r.T, err)
}

// spawn returns a new branch that has a version of "data" at /data.
func spawn(r *Rig, version int64) string {
	r.T.Helper()
	b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Volumes: []api.VolumeMount{{Name: "data", Path: "/data", Version: version}}})
	Must(r.T, err)
	return b.ID
}

func save(r *Rig, b string, force bool) error {
	_, err := r.Mounts.Save(r.Ctx, b, "data", api.SaveVolumeRequest{Force: force})
	return err
}

// saved returns the file f of the latest version of "data".
func saved(r *Rig) string { return r.Sh(spawn(r, 0), "cat /data/f") }

func mountsOf(r *Rig, b string) string { return fmt.Sprint(r.Show(b).Volumes) }

func list(r *Rig) []api.Volume {
	all, err := r.Volumes.List(r.Ctx)
	Must(r.T, err)
	return all
}

func collect(r *Rig) int64 {
	got, err := r.Collector.Collect(r.Ctx)
	Must(r.T, err)
	return got.FreedBytes
}

func TestAMachinesWritesAreItsOwnAndPartOfItsCommits(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		b, other := spawn(r, 0), spawn(r, 0)
		r.Sh(b, "echo mine > /data/f")
		Equal(t, "the history", r.Kinds(b), "spawn volume exec")
		Equal(t, "another machine", r.Sh(other, "cat /data/f"), "first")
		Equal(t, "a fork", r.Sh(r.ForkOf(b), "cat /data/f"), "mine")
		Equal(t, "the step before", r.Cat(b+"~1", "/data/f"), "first")
		Equal(t, "a fork's volumes", mountsOf(r, r.ForkOf(b)), "[{data /data 1}]")
		Equal(t, "the volumes of a fork from before the attachment", mountsOf(r, r.ForkOf(b+"~2")), "[]")

		_, err := r.Do(b, api.ExecRequest{Command: "rm /data/f; sync; false", RollbackOnFailure: true})
		Must(t, err)
		Equal(t, "after a rollback", r.Sh(b, "cat /data/f"), "mine")
		Equal(t, "the volume itself", saved(r), "first")
	})
}

func TestASaveFailsIfAnotherCameBetween(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		rivals := map[string]func() (struct{}, error){}
		for _, b := range []string{spawn(r, 0), spawn(r, 0), spawn(r, 0)} {
			r.Sh(b, "echo "+b+" > /data/f")
			rivals[b] = nil
		}
		for b := range rivals {
			rivals[b] = Later(func() (struct{}, error) { return struct{}{}, save(r, b, false) })
		}
		var winners, losers []string
		for b, wait := range rivals {
			if _, err := wait(); err != nil {
				WantCode(t, "a late save", err, api.CodeVolumeChanged)
				losers = append(losers, b)
			} else {
				winners = append(winners, b)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("%d saves won", len(winners))
		}
		winner, loser := winners[0], losers[0]
		Equal(t, "the next version", saved(r), winner)
		Equal(t, "a loser's copy", r.Sh(loser, "cat /data/f")+mountsOf(r, loser), loser+"[{data /data 1}]")

		beforeItsSave := r.ForkOf(winner + "~1")
		WantCode(t, "a fork from before the save", save(r, beforeItsSave, false), api.CodeVolumeChanged)
		r = r.Crash()
		Must(t, save(r, winner, false))
		Equal(t, "after a second save", mountsOf(r, winner), "[{data /data 3}]")
		Must(t, save(r, loser, true))
		Equal(t, "after a save with force", saved(r), loser)
	})
}

func TestAVolumeKeepsItsLastVersions(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "1")
		b := spawn(r, 0)
		for version := 2; version <= volumes.KeptVersions+1; version++ {
			r.Sh(b, fmt.Sprint("echo ", version, " > /data/f"))
			Must(t, save(r, b, false))
		}
		r.Ask(b, branch.Release)
		collect(r)
		r = r.Restart()
		Equal(t, "the versions", len(list(r)[0].Versions), volumes.KeptVersions)
		Equal(t, "the oldest", r.Sh(spawn(r, 2), "cat /data/f"), "2")
		_, err := r.Mounts.Attach(r.Ctx, r.NewBranch(), api.VolumeMount{Name: "data", Path: "/data", Version: 1})
		WantCode(t, "a version that was dropped", err, api.CodeNotFound)
	})
}

func TestASaveNeverReplacesAnotherVolumeOfTheSameName(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		b := spawn(r, 0)
		var export bytes.Buffer
		Must(t, r.Exporter.Export(r.Ctx, b, &export, func(string) {}))

		elsewhere := Open(t, NewHome(t))
		create(elsewhere, "unrelated")
		imported, err := elsewhere.Importer.Import(elsewhere.Ctx, "", &export)
		Must(t, err)
		Equal(t, "the imported copy", elsewhere.Sh(imported.ID, "cat /data/f"), "first")
		WantCode(t, "a save after an import", save(elsewhere, imported.ID, false), api.CodeVolumeChanged)
		Equal(t, "the unrelated volume", saved(elsewhere), "unrelated")

		Must(t, r.Volumes.Remove(r.Ctx, "data"))
		collect(r)
		r = r.Restart()
		WantCode(t, "a save of a removed volume", save(r, b, false), api.CodeNotFound)
		create(r, "made anew")
		WantCode(t, "a save of a volume that was made anew", save(r, b, false), api.CodeVolumeChanged)
		Must(t, r.Volumes.Remove(r.Ctx, "data"))
		Must(t, save(r, b, true))
		Equal(t, "the volume that force has made", saved(r), "first")
	})
}

func TestAVolumeIsMountedAgainAfterEveryBoot(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		b := spawn(r, 0)
		for _, ending := range []string{"reboot -f", "poweroff -f"} {
			_, err := r.Do(b, Line("echo "+ending+" > /data/f; "+ending))
			WantCode(t, ending, err, api.CodeInterrupted)
			synctest.Wait()
			Equal(t, "a copy that boots after "+ending, r.Cat(b+"~0", "/data/f"), ending)
			Equal(t, "after "+ending, r.Sh(b, "cat /data/f"), ending)
		}
		r.Sh(b, "echo unsynced > /data/f")
		cold := api.ForkOptions{Cold: true, Shape: api.Shape{DiskBytes: 30 << 30}}
		forks, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: b, ForkOptions: cold})
		Must(t, err)
		Must(t, save(r, forks[0].ID, false))
		Equal(t, "what a cold fork saves", saved(r), "unsynced")
	})
}

func TestADetachUncoversTheFolderAndFreesTheSlot(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		b := r.NewBranch()
		r.Sh(b, "echo covered > /data/f")
		for range 2 {
			_, err := r.Mounts.Attach(r.Ctx, b, api.VolumeMount{Name: "data", Path: "/data/"})
			Must(t, err)
			Equal(t, "the volume's file", r.Sh(b, "cat /data/f; echo unsaved > /data/f"), "first")
			_, err = r.Mounts.Detach(r.Ctx, b, "data")
			Must(t, err)
			Equal(t, "after the detach", r.Sh(b, "cat /data/f")+mountsOf(r, b), "covered[]")
			Equal(t, "before the detach", r.Cat(b+"~2", "/data/f"), "unsaved")
		}
	})
}

func TestABadAttachmentIsRefusedAndChangesNothing(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		_, err := r.Volumes.Create(r.Ctx, "empty", strings.NewReader(""), false)
		Must(t, err)
		b := r.NewBranch()
		r.Sh(b, "echo a file > /file")
		good := api.VolumeMount{Name: "data", Path: "/a/data"}
		_, err = r.Mounts.Attach(r.Ctx, b, good)
		Must(t, err)
		r.Ask(b, branch.Hibernate)
		for bad, code := range map[api.VolumeMount]api.Code{
			{Name: "none", Path: "/x"}:             api.CodeNotFound,
			{Name: "data", Path: "/x", Version: 2}: api.CodeNotFound,
			{Name: "own/cache", Path: "/x"}:        api.CodeInvalidRequest,
			{Name: "data", Path: "/x"}:             api.CodeInvalidRequest,
			{Name: "empty", Path: "x"}:             api.CodeInvalidRequest,
			{Name: "empty", Path: "/x/.."}:         api.CodeInvalidRequest,
			{Name: "empty", Path: "/proc/x"}:       api.CodeInvalidRequest,
			{Name: "empty", Path: "/a"}:            api.CodeInvalidRequest,
		} {
			_, err := r.Mounts.Attach(r.Ctx, b, bad)
			WantCode(t, fmt.Sprint("attaching ", bad), err, code)
			_, err = r.Creator.Spawn(r.Ctx, api.SpawnRequest{Volumes: []api.VolumeMount{good, bad}})
			WantCode(t, fmt.Sprint("spawning with ", bad), err, code)
		}
		WantCode(t, "saving what is not attached", save(r, r.ForkOf(b+"~1"), false), api.CodeNotFound)
		Equal(t, "the branch's state", r.Show(b).State, api.StateHibernated)

		onFile := api.VolumeMount{Name: "empty", Path: "/file"}
		_, err = r.Mounts.Attach(r.Ctx, b, onFile)
		WantCode(t, "attaching at a file", err, api.CodeFileFailed)
		Equal(t, "the branch's volumes", r.Sh(b, "cat /file")+mountsOf(r, b), "a file[{data /a/data 1}]")
		_, err = r.Creator.SpawnFrom(r.Ctx, b, api.SpawnRequest{Volumes: []api.VolumeMount{onFile}})
		WantCode(t, "spawning with a volume at a file", err, api.CodeFileFailed)
		branches, err := r.Branches.List(r.Ctx, "", nil)
		Must(t, err)
		Equal(t, "the branches that are left", len(branches), 2)
	})
}

func TestAFailedCreationLeavesNothing(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		cut := io.MultiReader(io.LimitReader(tarOf(r, noise(1<<20)), 1<<19), iotest.ErrReader(io.ErrUnexpectedEOF))
		_, err := r.Volumes.Create(r.Ctx, "data", cut, false)
		WantCode(t, "an upload that is cut", err, api.CodeInvalidRequest)
		_, err = r.Volumes.Create(r.Ctx, "a/b", tarOf(r, ""), false)
		WantCode(t, "a bad name", err, api.CodeInvalidRequest)

		large := tarOf(r, noise(9<<20))
		useUpQuota := readerFunc(func(p []byte) (int, error) {
			_, err := r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{StoredBytes: new(int64(1))})
			Must(t, err)
			return large.Read(p)
		})
		_, err = r.Volumes.Create(r.Ctx, "data", useUpQuota, false)
		WantCode(t, "an upload past the quota", err, api.CodeQuotaExceeded)
		Equal(t, "it was stopped early", large.Len() > 0, true)
		Equal(t, "the volumes", len(list(r)), 0)
		Equal(t, "the machines", len(r.Host.Live()), 0)
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAVolumeIsCountedCheckedAndCollected(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		const size = 1 << 20
		text := noise(size)
		create(r, text)
		_, err := r.Volumes.Create(r.Ctx, "data", tarOf(r, ""), false)
		WantCode(t, "a name that is taken", err, api.CodeNameTaken)
		collect(r)
		r = r.Restart()
		storage, err := r.Collector.Footprint(r.Ctx)
		Must(t, err)
		Equal(t, "a removal would free its file", storage.Volumes[0].ExclusiveBytes > size/2, true)

		survivor := Open(t, r.Survivor(0))
		Equal(t, "the file outlives a collection and a crash", saved(survivor) == text, true)
		for path, data := range r.Home.Files.Files() {
			Equal(t, "text in the clear in "+path, bytes.Contains(data, []byte(text[:16])), false)
		}

		damaged := Open(t, r.Survivor(0))
		for path, data := range damaged.Home.Files.Files() {
			if strings.Contains(path, "/packs/") {
				data[len(data)/2] ^= 1
				damaged.Home.Files.Put(path, data)
			}
		}
		found, err := damaged.Checker.Check(damaged.Ctx, true)
		Must(t, err)
		namesIt := func(d api.Damage) bool { return slices.Equal(d.Volumes, []string{"data@1"}) }
		Equal(t, "a check names the version", slices.ContainsFunc(found.Damage, namesIt), true)

		Must(t, r.Volumes.Remove(r.Ctx, "data"))
		Equal(t, "its removal frees the file", collect(r) > size/2, true)
		WantCode(t, "a second removal", r.Volumes.Remove(r.Ctx, "data"), api.CodeNotFound)
	})
}

func TestAnOrgWithAVolumeIsNotEmpty(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		rows, err := r.Catalog.Org(r.Ctx, r.ID)
		Must(t, err)
		WantCode(t, "a removal without force", rows.MarkRemoved(r.Ctx, false), api.CodeOrgNotEmpty)
	})
}

func TestASaveWhoseCommitWasLostCanBeRepeated(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create(r, "first")
		b := spawn(r, 0)
		r.Sh(b, "echo second > /data/f")
		var crashed *Home
		r.Host.SetHook(func(op Op, _ string) error {
			if op == OpCapture {
				crashed = r.Survivor(0)
			}
			return nil
		})
		Must(t, save(r, b, false))

		r = Open(t, crashed)
		Equal(t, "after the crash", fmt.Sprint(list(r)[0].Version, mountsOf(r, b)), "2[{data /data 1}]")
		WantCode(t, "a fork's save", save(r, r.ForkOf(b), false), api.CodeVolumeChanged)
		r.Sh(b, "echo third > /data/f")
		Must(t, save(r, b, false))
		Equal(t, "the next version", saved(r)+mountsOf(r, b), "third[{data /data 3}]")

		_, err := r.Mounts.Detach(r.Ctx, b, "data")
		Must(t, err)
		_, err = r.Mounts.Attach(r.Ctx, b, api.VolumeMount{Name: "data", Path: "/data", Version: 1})
		Must(t, err)
		WantCode(t, "the same branch's save of another copy", save(r, b, false), api.CodeVolumeChanged)
	})
}
