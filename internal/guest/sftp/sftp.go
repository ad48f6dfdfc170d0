// Package sftp serves version 3 of SFTP in a guest, with the rights of its own
// process. The libraries for that import net, and the agent must be static.
package sftp

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

const (
	maxPacket = 1 << 20
	maxRead   = 128 << 10 // OpenSSH takes packets of up to 256 KiB
)

type server struct {
	open map[string]*os.File // by handle
	last int
}

// Serve answers requests, in order, until stream ends.
func Serve(stream io.ReadWriter) error {
	s := server{open: map[string]*os.File{}}
	in := bufio.NewReader(stream)
	var packet []byte
	for {
		var length [4]byte
		if _, err := io.ReadFull(in, length[:]); err != nil {
			return err
		}
		size := int(be.Uint32(length[:]))
		if size < 5 || size > maxPacket {
			return fmt.Errorf("a packet of %d bytes", size)
		}
		packet = slices.Grow(packet[:0], size)[:size]
		if _, err := io.ReadFull(in, packet); err != nil {
			return err
		}
		kind, id, r := packet[0], be.Uint32(packet[1:]), request(packet[5:])
		if kind == fxpInit {
			id = 3 // the version has the id's place
		}
		answer := s.answer(kind, &r)
		head := append(reply{}.uint32(uint32(len(answer)+4)), answer[0]).uint32(id)
		if _, err := stream.Write(append(head, answer[1:]...)); err != nil {
			return err
		}
	}
}

func (s *server) answer(kind byte, r *request) reply {
	if kind == fxpInit {
		return reply{fxpVersion}.text("posix-rename@openssh.com").text("1").text("hardlink@openssh.com").text("1")
	}
	name := r.text()
	switch kind {
	case fxpClose, fxpRead, fxpWrite, fxpFstat, fxpFsetstat, fxpReaddir:
		if s.open[name] == nil {
			return status(syscall.EBADF)
		}
		return s.useHandle(kind, name, r)
	case fxpOpen:
		flags := openFlags(r.uint32())
		return s.handle(os.OpenFile(name, flags, fs.FileMode(r.attributes(0o666).mode)))
	case fxpOpendir:
		return s.handle(os.OpenFile(name, syscall.O_DIRECTORY, 0))
	case fxpStat:
		return described(os.Stat(name))
	case fxpLstat:
		return described(os.Lstat(name))
	case fxpSetstat:
		return status(r.attributes(0).apply(name))
	case fxpRemove:
		return status(syscall.Unlink(name))
	case fxpMkdir:
		return status(syscall.Mkdir(name, r.attributes(0o777).mode))
	case fxpRmdir:
		return status(syscall.Rmdir(name))
	case fxpRealpath:
		path, err := filepath.Abs(name)
		resolved, _ := filepath.EvalSymlinks(path) // it need not exist
		return named(cmp.Or(resolved, path), err)
	case fxpRename:
		return status(syscall.Rename(name, r.text()))
	case fxpReadlink:
		return named(os.Readlink(name))
	case fxpSymlink: // in OpenSSH's order, which clients follow
		return status(os.Symlink(name, r.text()))
	case fxpExtended:
		switch name {
		case "posix-rename@openssh.com":
			return status(syscall.Rename(r.text(), r.text()))
		case "hardlink@openssh.com":
			return status(os.Link(r.text(), r.text()))
		}
	}
	return status(errors.ErrUnsupported)
}

func openFlags(asked uint32) int {
	flags := [...]int{os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR}[asked&3]
	for i, flag := range []int{os.O_APPEND, os.O_CREATE, os.O_TRUNC, os.O_EXCL} {
		if asked&(4<<i) != 0 {
			flags |= flag
		}
	}
	return flags
}

func (s *server) handle(f *os.File, err error) reply {
	if err != nil {
		return status(err)
	}
	s.last++
	s.open[strconv.Itoa(s.last)] = f
	return reply{fxpHandle}.text(strconv.Itoa(s.last))
}

func (s *server) useHandle(kind byte, handle string, r *request) reply {
	f := s.open[handle]
	switch kind {
	case fxpRead:
		offset := r.int64()
		data := make([]byte, min(r.uint32(), maxRead))
		n, err := f.ReadAt(data, offset)
		if n == 0 && err != nil {
			return status(err)
		}
		return append(reply{fxpData}.uint32(uint32(n)), data[:n]...)
	case fxpWrite:
		_, _ = f.Seek(r.int64(), io.SeekStart) // a pipe has no offset, and O_APPEND ignores it
		_, err := f.Write(r.bytes())
		return status(err)
	case fxpFstat:
		return described(f.Stat())
	case fxpFsetstat:
		return status(r.attributes(0).apply("/proc/self/fd/" + strconv.Itoa(int(f.Fd()))))
	case fxpReaddir:
		infos, err := f.Readdir(100)
		if len(infos) == 0 {
			return status(err)
		}
		answer := reply{fxpName}.uint32(uint32(len(infos)))
		for _, info := range infos {
			answer = answer.entry(info)
		}
		return answer
	}
	delete(s.open, handle)
	return status(f.Close())
}
