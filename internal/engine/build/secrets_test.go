package build_test

import (
	"bytes"
	"crypto/rand"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/internal/engine/build"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

func TestASecretIsFoundAndErasedAcrossPages(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		repo := r.Builder.Repo()
		secret := []byte("a secret that is long enough")
		data := make([]byte, 9<<20)
		_, _ = rand.Read(data)
		// The search looks at 4 MiB at a time, and a page of zeros ends a run.
		clear(data[6<<20:][:store.PageSize])
		want := []int64{0, store.PageSize - 3, 4<<20 - 5, 6<<20 + store.PageSize, int64(len(data) - len(secret))}
		for _, offset := range want {
			copy(data[offset:], secret)
		}
		disk, err := repo.WriteVolume(func(w *store.Writer) (store.Volume, error) { return w.WriteAll(store.Volume{}, data) })
		Must(t, err)
		defer disk.Release()

		found, err := build.FindInChanges(r.Ctx, repo.Store, store.Volume{Size: int64(len(data))}, disk.Volume(), secret)
		Must(t, err)
		if !slices.Equal(found, want) {
			t.Fatalf("found the secret at %v, want %v", found, want)
		}
		erased, err := repo.WriteVolume(func(w *store.Writer) (store.Volume, error) {
			return build.Overwrite(repo.Store, w, disk.Volume(), found, len(secret))
		})
		Must(t, err)
		defer erased.Release()
		got, err := repo.Store.ReadAll(erased.Volume())
		Must(t, err)
		Equal(t, "only the secret has changed", bytes.Equal(got, bytes.ReplaceAll(data, secret, bytes.Repeat([]byte("*"), len(secret)))), true)
	})
}
