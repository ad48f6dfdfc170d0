package job

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/sparse"
)

// makeSparse makes a file of the given size, which has data only in its middle.
func makeSparse(t *testing.T, size int64) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	f, err := os.Create(path)
	must(t, err)
	_, err = f.WriteAt([]byte("middle"), size/2)
	must(t, errors.Join(err, f.Truncate(size), f.Close()))
	return path
}

// wantSameHoles compares the copy of a file from makeSparse with that file.
func wantSameHoles(t *testing.T, path, original string) {
	t.Helper()
	describe := func(path string) (extents []sparse.Extent, middle string) {
		f, err := os.Open(path)
		must(t, err)
		defer f.Close()
		info, err := f.Stat()
		must(t, err)
		data, err := io.ReadAll(io.NewSectionReader(f, info.Size()/2, int64(len("middle"))))
		must(t, err)
		return sparse.Extents(f), string(data)
	}
	want, _ := describe(original)
	if got, middle := describe(path); got == nil || !slices.Equal(got, want) || middle != "middle" {
		t.Errorf("the copy has %q and the extents %v, want %v", middle, got, want)
	}
}

// unpackTar has a job unpack a tar file in a new folder, and returns that folder.
func unpackTar(t *testing.T, tarFile io.Reader) string {
	dir := t.TempDir()
	j := startJob(t, &guestproto.Request{Op: guestproto.OpUnpack, Path: dir, Holes: true})
	_, err := archive.Send(j, tarFile, archive.Options{})
	must(t, errors.Join(err, j.Send(&guestproto.End{})))
	must(t, j.EachEntry(nil))
	return dir
}

func TestATreeKeepsItsHolesOnTheWayOutAndIn(t *testing.T) {
	original := makeSparse(t, 1<<40)
	var tarFile bytes.Buffer
	must(t, archive.ReceiveSparse(startJob(t, &guestproto.Request{Op: guestproto.OpPack, Path: original, Holes: true}), &tarFile))
	wantSameHoles(t, unpackTar(t, &tarFile)+"/file", original)
}

// The tools that make an image's layers write holes as zeros.
func TestZerosInATarFileBecomeHoles(t *testing.T) {
	original := makeSparse(t, 16<<20)
	tarFile, err := exec.CommandContext(t.Context(), "tar", "-cC", filepath.Dir(original), "file").Output()
	must(t, err)
	wantSameHoles(t, unpackTar(t, bytes.NewReader(tarFile))+"/file", original)
}

func TestAMoveToAnotherFileSystemKeepsHoles(t *testing.T) {
	original, moved := makeSparse(t, 16<<20), filepath.Join(t.TempDir(), "moved")
	must(t, job{uid: uint32(os.Getuid()), gid: uint32(os.Getgid())}.copyTree(original, moved))
	wantSameHoles(t, moved, original)
}

func TestHolesReadAsZerosWhetherOrNotTheJobHasHoles(t *testing.T) {
	original := makeSparse(t, 4<<20)
	want, err := os.ReadFile(original)
	must(t, err)
	for _, holes := range []bool{false, true} {
		var got bytes.Buffer
		must(t, startJob(t, &guestproto.Request{Op: guestproto.OpRead, Path: original, Holes: holes}).ReceiveContent(&got))
		if !bytes.Equal(got.Bytes(), want) {
			t.Errorf("with holes %v, got %d other bytes", holes, got.Len())
		}
	}
}
