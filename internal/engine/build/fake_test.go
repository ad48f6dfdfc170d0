package build_test

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/build/workshop"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// machines is a build.Machines without VMs. Its disks are tables of files in the form that a fake VM
// boots from. A RUN is statements with "; " between them, in which $NAME is a variable:
//
//	echo TEXT, cat PATH, write PATH TEXT, append PATH TEXT, cp FROM TO, sleep SECONDS, exit CODE
//	flood      stores a MiB each second, for ever
type machines struct {
	repo *repo.Repo

	mu      sync.Mutex
	started int
	open    int
	ran     []string
	network api.Egress
}

// takeRan returns the lines that were run since the last call, with | between them.
func (m *machines) takeRan() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	ran := strings.Join(m.ran, "|")
	m.ran = nil
	return ran
}

func (m *machines) Start(_ context.Context, _ api.Shape, network api.Egress) (build.Workshop, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started++
	m.open++
	m.network = network
	return &fakeShop{machines: m}, nil
}

func (m *machines) Files(_ context.Context, disk store.Volume) (tree.Tree, error) {
	return m.read(disk)
}

// files has texts by their paths. A folder's path ends in a slash.
type files map[string]string

func (m *machines) read(disk store.Volume) (files, error) {
	var length [4]byte
	if err := m.repo.Store.ReadAt(disk, length[:], 0); err != nil {
		return nil, err
	}
	text := make([]byte, binary.LittleEndian.Uint32(length[:]))
	table := files{}
	if err := m.repo.Store.ReadAt(disk, text, 4); err != nil || len(text) == 0 {
		return table, err
	}
	return table, json.Unmarshal(text, &table)
}

func (m *machines) write(table files, size int64) (*store.Hold, error) {
	text, _ := json.Marshal(table)
	data := append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
	data = append(data, make([]byte, -len(data)&(store.PageSize-1))...)
	return m.repo.WriteVolume(func(w *store.Writer) (store.Volume, error) {
		e := w.Edit(store.Volume{Size: size})
		if err := e.PutRun(0, data); err != nil {
			return store.Volume{}, err
		}
		return e.Finish()
	})
}

func (f files) List(_ context.Context, folders []string) (lists [][]tree.File, _ error) {
	for _, folder := range folders {
		found := map[string]tree.File{}
		for name, text := range f {
			if rest, ok := strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/"); ok && rest != "" {
				child, _, isFolder := strings.Cut(rest, "/")
				h := tar.Header{Name: path.Join(folder, child), Typeflag: tar.TypeReg, Size: int64(len(text))}
				if isFolder {
					h.Typeflag = tar.TypeDir
				}
				found[child] = tree.File{Header: h}
			}
		}
		lists = append(lists, slices.Collect(maps.Values(found)))
	}
	return lists, nil
}

func (f files) Digests(_ context.Context, all []tree.File) (digests []tree.Digest, _ error) {
	for _, file := range all {
		digests = append(digests, sha256.Sum256([]byte(f[file.Name])))
	}
	return digests, nil
}

func (f files) Read(_ context.Context, all []tree.File, use func(io.Reader) error) error {
	for _, file := range all {
		if err := use(strings.NewReader(f[file.Name])); err != nil {
			return err
		}
	}
	return nil
}

// unpack adds the files and folders of the tar file that write writes.
func (f files) unpack(write func(io.Writer) error) error {
	var archive strings.Builder
	if err := write(&archive); err != nil {
		return err
	}
	for entries := tar.NewReader(strings.NewReader(archive.String())); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		text, _ := io.ReadAll(entries)
		if h.Typeflag == tar.TypeDir {
			h.Name += "/"
		}
		f[h.Name] = string(text)
	}
}

type fakeShop struct {
	machines *machines
	image    files
	size     int64
	flooded  repo.Holds
}

func (s *fakeShop) Load(_ context.Context, disk store.Volume, size int64) (err error) {
	s.size = size
	s.image, err = s.machines.read(disk)
	return err
}

func (s *fakeShop) Add(_ context.Context, write func(io.Writer) error) error {
	return s.image.unpack(write)
}

func (s *fakeShop) Store(_ context.Context, held *repo.Holds) (store.Volume, error) {
	disk, err := s.machines.write(s.image, s.size)
	if err != nil {
		return store.Volume{}, err
	}
	*held = append(*held, disk)
	return disk.Volume(), nil
}

func (s *fakeShop) StoredBytes() int64 { return int64(len(s.flooded)) << 20 }

func (s *fakeShop) Close() {
	s.flooded.Release()
	s.machines.mu.Lock()
	defer s.machines.mu.Unlock()
	s.machines.open--
}

func (s *fakeShop) Run(ctx context.Context, p workshop.Program) (result workshop.Result, err error) {
	line := p.Argv[len(p.Argv)-1]
	s.machines.mu.Lock()
	s.machines.ran = append(s.machines.ran, line)
	s.machines.mu.Unlock()
	for _, m := range p.Mounts {
		if err := s.mount(m); err != nil {
			return result, err
		}
	}
	code, err := s.interpret(ctx, line, p)
	result.ExitCode = &code
	for _, m := range p.Mounts {
		err = errors.Join(err, s.unmount(m))
	}
	return result, err
}

func (s *fakeShop) mount(m workshop.Mount) error {
	if m.Disk.Size == 0 {
		s.image[m.Target] = m.Data
		return nil
	}
	mounted, err := s.machines.read(m.Disk)
	if err == nil && m.Fill != nil {
		err = mounted.unpack(m.Fill)
	}
	for name, text := range mounted {
		if rest, ok := strings.CutPrefix(name, m.Source); ok {
			s.image[m.Target+rest] = text
		}
	}
	return err
}

func (s *fakeShop) unmount(m workshop.Mount) error {
	left := files{}
	for name, text := range s.image {
		if rest, ok := strings.CutPrefix(name, m.Target); ok {
			left[rest] = text
			delete(s.image, name)
		}
	}
	if m.Keep == nil {
		return nil
	}
	disk, err := s.machines.write(left, m.Disk.Size)
	if err != nil {
		return err
	}
	defer disk.Release()
	return m.Keep(disk.Volume())
}

func (s *fakeShop) interpret(ctx context.Context, line string, p workshop.Program) (code int, err error) {
	variable := func(name string) string {
		for _, pair := range p.Env {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
	for statement := range strings.SplitSeq(os.Expand(line, variable), "; ") {
		verb, argument, _ := strings.Cut(statement, " ")
		first, second, _ := strings.Cut(argument, " ")
		number, _ := strconv.Atoi(first)
		switch verb {
		case "echo":
			err = p.Print(api.Stdout, []byte(argument+"\n"))
		case "cat":
			// A byte at a time, so that a secret is split between writes.
			for _, b := range []byte(s.image[first]) {
				err = errors.Join(err, p.Print(api.Stdout, []byte{b}))
			}
		case "write":
			s.image[first] = second
		case "append":
			s.image[first] += second
		case "cp":
			s.image[second] = s.image[first]
		case "sleep":
			err = sleep(ctx, time.Duration(number)*time.Second)
		case "flood":
			err = s.flood(ctx)
		case "exit":
			return number, nil
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (s *fakeShop) flood(ctx context.Context) error {
	for {
		noise := make([]byte, 1<<20)
		_, _ = rand.Read(noise)
		held, err := s.machines.repo.WriteVolume(func(w *store.Writer) (store.Volume, error) { return w.WriteAll(store.Volume{}, noise) })
		if err != nil {
			return err
		}
		s.flooded = append(s.flooded, held)
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
