package pagefs

import (
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

// childVariable makes the test binary stand in for a VMM, since the process
// that serves the files may not use them.
const childVariable = "PAGEFS_TEST_CHILD"

// call is a system call for the child to make, on the file that it opened last.
type call struct {
	Op        string
	Name      string
	Flags     int
	Off, Size int64
	Data      []byte
}

type answer struct {
	Errno unix.Errno
	Data  []byte
}

func serveCalls() {
	const dir = 3
	var fd int
	var mapped []byte
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var c call
		if in.Decode(&c) != nil {
			return
		}
		var a answer
		var err error
		switch c.Op {
		case "open":
			fd, err = unix.Openat(dir, c.Name, c.Flags, 0o600)
		case "read":
			var n int
			a.Data = make([]byte, c.Size)
			n, err = unix.Pread(fd, a.Data, c.Off)
			a.Data = a.Data[:max(n, 0)]
		case "write":
			_, err = unix.Pwrite(fd, c.Data, c.Off)
		case "truncate":
			err = unix.Ftruncate(fd, c.Size)
		case "fallocate":
			err = unix.Fallocate(fd, uint32(c.Flags), c.Off, c.Size)
		case "sync":
			err = unix.Fdatasync(fd)
		case "uncache":
			err = unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
		case "map":
			mapped, err = unix.Mmap(fd, 0, int(c.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
		case "store":
			copy(mapped[c.Off:], c.Data)
		case "load":
			a.Data = mapped
		default:
			panic("unknown call " + c.Op)
		}
		errors.As(err, &a.Errno)
		if out.Encode(a) != nil {
			return
		}
	}
}

// child is the test's end of such a process.
type child struct {
	t   *testing.T
	in  *gob.Decoder
	out *gob.Encoder
}

func startChild(t *testing.T, files *FS) *child {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), childVariable+"=1"), []*os.File{files.Dir()}, os.Stderr
	out, err := cmd.StdinPipe()
	must(t, err)
	in, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's end kills it
	return &child{t, gob.NewDecoder(in), gob.NewEncoder(out)}
}

// want makes a call that must end with errno.
func (c *child) want(errno unix.Errno, request call) []byte {
	c.t.Helper()
	var a answer
	must(c.t, c.out.Encode(request))
	must(c.t, c.in.Decode(&a))
	if a.Errno != errno {
		c.t.Fatalf("%s with flags %#x: %v, want %v", request.Op, request.Flags, a.Errno, errno)
	}
	return a.Data
}

func (c *child) do(request call) []byte {
	c.t.Helper()
	return c.want(0, request)
}

// wantFile reads the whole file, from the host's cache and then from the server.
func (c *child) wantFile(want []byte) {
	c.t.Helper()
	all := call{Op: "read", Size: int64(len(want)) + 1}
	wantBytes(c.t, "the cached file", c.do(all), want)
	c.do(call{Op: "uncache"})
	wantBytes(c.t, "the file", c.do(all), want)
}
