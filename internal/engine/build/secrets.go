package build

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/network/scrub"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// A secret enters no commit. It is mounted from memory, which is never stored, and what a step deletes is
// not stored either. This file covers the rest: a step that prints a secret, leaves it in a file, or
// copies the file that it came from.

const (
	// MaxSecretBytes is the size of the largest secret, as in Docker.
	MaxSecretBytes = 500 << 10
	// MinSoughtBytes is the length from which a secret is looked for in files. A shorter text may be in any
	// file by chance.
	MinSoughtBytes = 12
)

func checkSecrets(secrets map[string]string) error {
	for id, value := range secrets {
		if len(value) > MaxSecretBytes {
			return fault.Invalid("the secret %.200q is larger than %d KiB", id, MaxSecretBytes>>10).WithHint("Use a bind mount.")
		}
	}
	return nil
}

func checkRequiredSecrets(step dockerfile.Step, secrets map[string]string) error {
	for _, m := range step.MountsOf(dockerfile.MountSecret) {
		if _, isGiven := secrets[m.ID]; m.Required && !isGiven {
			return fault.Invalid("the secret %s is required", m.ID).WithHint("Give it with --secret id=%s,src=FILE.", m.ID)
		}
	}
	return nil
}

// secretSwaps hides the secrets in output. A file's last newline is no part of its secret.
func secretSwaps(secrets map[string]string) (swaps scrub.Swaps) {
	for _, value := range secrets {
		if value = strings.TrimSpace(value); value != "" {
			swaps = swaps.With(value, "****")
		}
	}
	return swaps
}

// checkNoSecretFile fails if a step is to copy the file of a secret. It follows files.Digest.
func checkNoSecretFile(files *tree.Selection, secrets map[string]string) error {
	for _, id := range slices.Sorted(maps.Keys(secrets)) {
		if path := files.PathWith([]byte(secrets[id])); path != "" && len(secrets[id]) >= MinSoughtBytes {
			return api.Errorf(api.CodeBuildFailed, "the step would copy the secret %s, which is in .%s", id, path).
				WithHint("Put that file in .dockerignore.")
		}
	}
	return nil
}

// eraseSecrets overwrites each secret that the step had and has left on its disk, and then fails the step.
func (w *work) eraseSecrets(ctx context.Context) error {
	j := w.job
	for _, m := range w.step.MountsOf(dockerfile.MountSecret) {
		value := []byte(strings.TrimSpace(j.req.Secrets[m.ID]))
		if len(value) < MinSoughtBytes {
			continue
		}
		offsets, err := findInChanges(ctx, j.cfg.Repo.Store, w.parent.Disk, w.detail.Disk, value)
		if err != nil {
			return err
		}
		if len(offsets) == 0 {
			continue
		}
		erased, err := j.cfg.Repo.WriteVolume(func(writer *store.Writer) (store.Volume, error) {
			return overwrite(j.cfg.Repo.Store, writer, w.detail.Disk, offsets, len(value))
		})
		if err != nil {
			return err
		}
		j.held = append(j.held, erased)
		w.detail.Disk = erased.Volume()
		if w.failure == nil {
			w.failure = api.Errorf(api.CodeBuildFailed, "the step left the secret %s in a file", m.ID).
				WithHint("Remove that file in the same RUN. The commit has asterisks in the secret's place.")
		}
	}
	return nil
}

// findInChanges returns the offsets at which a text lies in the pages that differ between two disks.
func findInChanges(ctx context.Context, s *store.Store, before, after store.Volume, text []byte) (offsets []int64, err error) {
	const windowBytes = 4 << 20
	// window has changed pages that follow one another, and starts at the offset start.
	var window []byte
	var start int64
	search := func() {
		for at := 0; ; at += len(text) {
			found := bytes.Index(window[at:], text)
			if found < 0 {
				return
			}
			at += found
			offsets = append(offsets, start+int64(at))
		}
	}
	err = s.Diff(ctx, before, after, func(page, _ int64, data []byte) error {
		offset := page * store.PageSize
		follows := offset == start+int64(len(window))
		if !follows || len(window) >= windowBytes {
			search()
			// The text may begin in the last pages, and go on in the next.
			kept := 0
			if follows {
				kept = len(text) - 1
			}
			window = append(window[:0], window[len(window)-kept:]...)
			start = offset - int64(kept)
		}
		window = append(window, data...)
		return nil
	})
	search()
	return offsets, err
}

// overwrite returns a disk that has asterisks at each of the offsets.
func overwrite(s *store.Store, w *store.Writer, disk store.Volume, offsets []int64, length int) (store.Volume, error) {
	pages := map[int64][]byte{}
	for _, offset := range offsets {
		for at := offset; at < offset+int64(length); at++ {
			number := at / store.PageSize
			if pages[number] == nil {
				page, err := s.Page(disk, number)
				if err != nil {
					return disk, err
				}
				pages[number] = bytes.Clone(page)
			}
			pages[number][at%store.PageSize] = '*'
		}
	}
	// A new page may be stored as a difference from the one that it replaces, which is then kept too.
	cleared := w.Edit(disk)
	for number := range pages {
		if err := cleared.Zero(number, 1); err != nil {
			return disk, err
		}
	}
	for number, page := range pages {
		if err := cleared.PutRun(number, page); err != nil {
			return disk, err
		}
	}
	return cleared.Finish()
}
