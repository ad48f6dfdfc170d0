// Package vfstest is a vfs.FS in memory that can fail and lose power. Only tests import it.
// Start with New, and then with EachFailure and FS.PowerLoss in fault.go.
package vfstest

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// FS implements vfs.FS for absolute paths. It is safe for concurrent use.
type FS struct {
	// mu guards the fields below, every node, and every open file.
	mu        sync.Mutex
	root      *node
	hook      Hook
	openFiles int
}

// Hook runs before each operation. op is the name of the method, such as "Sync". The hook may
// block, and an error from it fails the operation.
type Hook func(op, path string) error

// node is a folder, or a file if its entries are nil. entries and data are what programs see.
// diskEntries and diskData are what was synced, and so survives a power loss.
type node struct {
	entries, diskEntries map[string]*node
	data, diskData       []byte
}

func (n *node) isFile() bool { return n.entries == nil }

func newFolder() *node {
	return &node{entries: map[string]*node{}, diskEntries: map[string]*node{}}
}

// New returns an empty file system.
func New() *FS { return &FS{root: newFolder()} }

// SetHook replaces the hook. With nil, there is none.
func (m *FS) SetHook(hook Hook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// do runs the hook, and then calls act under the lock. fault is the hook's error, and act
// decides how much of the operation happens in spite of it.
func (m *FS) do(op, path string, act func(fault error) error) error {
	m.mu.Lock()
	hook := m.hook
	m.mu.Unlock()
	var fault error
	if hook != nil {
		fault = hook(op, path)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := act(fault); err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

// inParent is do for an operation on a name in a folder. After a fault, act is not called.
func (m *FS) inParent(op, path string, act func(entries map[string]*node, name string) error) error {
	return m.do(op, path, func(fault error) error {
		parent := m.find(filepath.Dir(path))
		switch {
		case fault != nil:
			return fault
		case parent == nil || parent.isFile():
			return syscall.ENOENT
		}
		return act(parent.entries, filepath.Base(path))
	})
}

// find returns the node at a path, or nil.
func (m *FS) find(path string) *node {
	n := m.root
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && n != nil {
			n = n.entries[name]
		}
	}
	return n
}

// add gives a new node its name. A new file counts as open.
func (m *FS) add(op, path string, n *node) error {
	return m.inParent(op, path, func(entries map[string]*node, name string) error {
		if m.find(path) != nil {
			return syscall.EEXIST
		}
		entries[name] = n
		if n.isFile() {
			m.openFiles++
		}
		return nil
	})
}

func (m *FS) Mkdir(dir string) error { return m.add("Mkdir", dir, newFolder()) }

func (m *FS) Create(path string) (vfs.File, error) {
	f := &file{fs: m, path: path, node: &node{}, created: true}
	if err := m.add("Create", path, f.node); err != nil {
		return nil, err
	}
	return f, nil
}

func (m *FS) Open(path string) (vfs.File, error) {
	f := &file{fs: m, path: path}
	err := m.inParent("Open", path, func(entries map[string]*node, name string) error {
		f.node = entries[name]
		if f.node == nil {
			return syscall.ENOENT
		}
		m.openFiles++
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (m *FS) List(dir string) (names []string, err error) {
	err = m.do("List", dir, func(fault error) error {
		if n := m.find(dir); n != nil && fault == nil {
			names = slices.Sorted(maps.Keys(n.entries))
		}
		return fault
	})
	return names, err
}

// Rename works only within one folder.
func (m *FS) Rename(from, to string) error {
	return m.inParent("Rename", from, func(entries map[string]*node, name string) error {
		switch {
		case filepath.Dir(from) != filepath.Dir(to):
			return syscall.EXDEV
		case entries[name] == nil:
			return syscall.ENOENT
		}
		entries[filepath.Base(to)] = entries[name]
		delete(entries, name)
		return nil
	})
}

func (m *FS) Remove(path string) error {
	return m.inParent("Remove", path, func(entries map[string]*node, name string) error {
		switch n := entries[name]; {
		case n == nil:
			return syscall.ENOENT
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		}
		delete(entries, name)
		return nil
	})
}

func (m *FS) SyncDir(dir string) error {
	return m.do("SyncDir", dir, func(fault error) error {
		n := m.find(dir)
		switch {
		case fault != nil:
			return fault
		case n == nil:
			return syscall.ENOENT
		}
		n.diskEntries = maps.Clone(n.entries)
		return nil
	})
}

// OpenFiles returns how many files are open.
func (m *FS) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.openFiles
}

// Files returns a copy of every file, by path.
func (m *FS) Files() map[string][]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	files := map[string][]byte{}
	var walk func(path string, n *node)
	walk = func(path string, n *node) {
		if n.isFile() {
			files[path] = bytes.Clone(n.data)
		}
		for name, child := range n.entries {
			walk(path+"/"+name, child)
		}
	}
	walk("", m.root)
	return files
}

// Size returns the bytes in all files.
func (m *FS) Size() (size int64) {
	for _, data := range m.Files() {
		size += int64(len(data))
	}
	return size
}

// Put durably makes or replaces a file, and the folders above it.
func (m *FS) Put(path string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.root
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if n.entries[name] == nil {
			n.entries[name] = newFolder()
		}
		n.diskEntries[name] = n.entries[name]
		n = n.entries[name]
	}
	*n = node{data: bytes.Clone(data), diskData: bytes.Clone(data)}
}
