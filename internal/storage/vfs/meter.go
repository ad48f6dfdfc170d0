package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// Meter is the host's file system for the files below one folder. It keeps the sum of their sizes
// up to date, and refuses writes that would use up the reserve of a Space.
type Meter struct {
	OS
	space *Space
	bytes atomic.Int64
}

// NewMeter adds up the files that are below dir now. From then on, they may change only through the Meter.
func NewMeter(dir string, space *Space) (*Meter, error) {
	m := &Meter{space: space}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		m.bytes.Add(sizeAt(path))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return m, err
}

// sizeAt returns the size of the regular file at path, or 0 if there is none.
func sizeAt(path string) int64 {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

// Bytes returns the sum of the files' sizes.
func (m *Meter) Bytes() int64 { return m.bytes.Load() }

// Remove implements FS.
func (m *Meter) Remove(path string) error {
	size := sizeAt(path)
	if err := m.OS.Remove(path); err != nil {
		return err
	}
	m.bytes.Add(-size)
	return nil
}

// Rename implements FS.
func (m *Meter) Rename(from, to string) error {
	replacedSize := sizeAt(to)
	if err := m.OS.Rename(from, to); err != nil {
		return err
	}
	m.bytes.Add(-replacedSize)
	return nil
}

// Open implements FS.
func (m *Meter) Open(path string) (File, error) {
	f, err := m.OS.Open(path)
	if err != nil {
		return nil, err
	}
	return meteredFile{File: f, meter: m}, nil
}

// Create implements FS. Only the temporary file of a Replace may use the reserved space, because
// that is how a collection rewrites a pack.
func (m *Meter) Create(path string) (File, error) {
	sparesReserve := !strings.HasSuffix(path, TempSuffix)
	if sparesReserve {
		if err := m.space.checkRoom(0); err != nil {
			return nil, err
		}
	}
	f, err := m.OS.Create(path)
	if err != nil {
		return nil, err
	}
	return meteredFile{File: f, meter: m, sparesReserve: sparesReserve}, nil
}

// meteredFile tells its Meter of every change of its size.
type meteredFile struct {
	File
	meter *Meter
	// sparesReserve makes a write fail if it would use the reserved space.
	sparesReserve bool
}

func (f meteredFile) Write(p []byte) (int, error) {
	if f.sparesReserve {
		if err := f.meter.space.checkRoom(len(p)); err != nil {
			return 0, err
		}
	}
	n, err := f.File.Write(p)
	f.meter.bytes.Add(int64(n))
	return n, err
}

func (f meteredFile) Truncate(size int64) error {
	oldSize, err := Size(f)
	if err != nil {
		return err
	}
	if err := f.File.Truncate(size); err != nil {
		return err
	}
	f.meter.bytes.Add(size - oldSize)
	return nil
}
