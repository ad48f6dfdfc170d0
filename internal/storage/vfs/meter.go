package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// Meter is OS for one folder, whose files' sizes it adds up, and keeps within a Space.
type Meter struct {
	OS
	space *Space
	bytes atomic.Int64
}

// NewMeter starts from what dir holds now. Nothing else may change that.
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

// sizeAt is 0 for what is not a file.
func sizeAt(path string) int64 {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

// Bytes returns the sum.
func (m *Meter) Bytes() int64 { return m.bytes.Load() }

// lose subtracts size unless err is set, which it returns.
func (m *Meter) lose(size int64, err error) error {
	if err == nil {
		m.bytes.Add(-size)
	}
	return err
}

func (m *Meter) Remove(path string) error     { return m.lose(sizeAt(path), m.OS.Remove(path)) }
func (m *Meter) Rename(from, to string) error { return m.lose(sizeAt(to), m.OS.Rename(from, to)) }

func (m *Meter) Open(path string) (File, error) { return m.wrap(m.OS.Open(path)) }

// Create lets a file that is to replace another use the last of the space.
func (m *Meter) Create(path string) (File, error) {
	if strings.HasSuffix(path, TempSuffix) {
		return m.wrap(m.OS.Create(path))
	}
	if err := m.space.admit(0); err != nil {
		return nil, err
	}
	f, err := m.wrap(m.OS.Create(path))
	if err != nil {
		return nil, err
	}
	return boundedFile{f, m.space}, nil
}

type boundedFile struct {
	File
	space *Space
}

func (f boundedFile) Write(p []byte) (int, error) {
	if err := f.space.admit(len(p)); err != nil {
		return 0, err
	}
	return f.File.Write(p)
}

func (m *Meter) wrap(f File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return meteredFile{f, m}, nil
}

type meteredFile struct {
	File
	meter *Meter
}

func (f meteredFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.meter.bytes.Add(int64(n))
	return n, err
}

func (f meteredFile) Truncate(size int64) error {
	was, err := Size(f)
	if err != nil {
		return err
	}
	return f.meter.lose(was-size, f.File.Truncate(size))
}
