// Package sftp serves version 3 of SFTP inside a guest, with the permissions of its own process.
// The existing libraries import net, which the static agent cannot.
//
// Start at Serve. packet.go has the encoding.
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
	protocolVersion = 3
	// headerSize is the size of a packet's type and id.
	headerSize = 1 + 4
	maxPacket  = 1 << 20
	// maxRead keeps a reply well within the 256 KiB that OpenSSH accepts.
	maxRead = 128 << 10
	// readdirBatch is the most names in one reply.
	readdirBatch = 100

	posixRenameExtension = "posix-rename@openssh.com"
	hardLinkExtension    = "hardlink@openssh.com"
)

// server is one client's session.
type server struct {
	// open has the open files and folders, by their handles.
	open       map[string]*os.File
	lastHandle int
}

// Serve answers requests one at a time, until stream ends or a packet has an impossible size.
func Serve(stream io.ReadWriter) error {
	s := server{open: map[string]*os.File{}}
	in := bufio.NewReader(stream)
	var packet []byte
	for {
		var err error
		packet, err = readPacket(in, packet)
		if err != nil {
			return err
		}
		kind := packet[0]
		id := bigEndian.Uint32(packet[1:])
		if kind == fxpInit {
			// The reply to the first packet has the server's version in place of an id.
			id = protocolVersion
		}
		fields := request(packet[headerSize:])
		if err := writePacket(stream, id, s.answer(kind, &fields)); err != nil {
			return err
		}
	}
}

// readPacket returns the next packet without its length. It reuses buf.
func readPacket(in io.Reader, buf []byte) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	size := int(bigEndian.Uint32(length[:]))
	if size < headerSize || size > maxPacket {
		return nil, fmt.Errorf("a packet of %d bytes", size)
	}
	packet := slices.Grow(buf[:0], size)[:size]
	_, err := io.ReadFull(in, packet)
	return packet, err
}

func writePacket(out io.Writer, id uint32, answer reply) error {
	kind, fields := answer[0], answer[1:]
	packet := bigEndian.AppendUint32(nil, uint32(headerSize+len(fields)))
	packet = append(packet, kind)
	packet = bigEndian.AppendUint32(packet, id)
	_, err := out.Write(append(packet, fields...))
	return err
}

// answer carries out one request.
func (s *server) answer(kind byte, r *request) reply {
	if kind == fxpInit {
		return reply{fxpVersion}.text(posixRenameExtension).text("1").text(hardLinkExtension).text("1")
	}
	// Every other request starts with a path, a handle or the name of an extension.
	name := r.text()
	switch kind {
	case fxpClose, fxpRead, fxpWrite, fxpFstat, fxpFsetstat, fxpReaddir:
		if s.open[name] == nil {
			return statusReply(syscall.EBADF)
		}
		return s.useHandle(kind, name, r)
	case fxpOpen:
		flags := openFlags(r.uint32())
		return s.handleReply(os.OpenFile(name, flags, fs.FileMode(r.attributes(0o666).mode)))
	case fxpOpendir:
		return s.handleReply(os.OpenFile(name, syscall.O_DIRECTORY, 0))
	case fxpStat:
		return attributesReply(os.Stat(name))
	case fxpLstat:
		return attributesReply(os.Lstat(name))
	case fxpSetstat:
		return statusReply(r.attributes(0).apply(name))
	case fxpRemove:
		return statusReply(syscall.Unlink(name))
	case fxpMkdir:
		return statusReply(syscall.Mkdir(name, r.attributes(0o777).mode))
	case fxpRmdir:
		return statusReply(syscall.Rmdir(name))
	case fxpRealpath:
		path, err := filepath.Abs(name)
		// The path need not exist.
		resolved, _ := filepath.EvalSymlinks(path)
		return nameReply(cmp.Or(resolved, path), err)
	case fxpRename:
		return statusReply(syscall.Rename(name, r.text()))
	case fxpReadlink:
		return nameReply(os.Readlink(name))
	case fxpSymlink:
		// The target comes first. That is OpenSSH's order, which clients follow, and not the
		// draft's.
		return statusReply(os.Symlink(name, r.text()))
	case fxpExtended:
		switch name {
		case posixRenameExtension:
			return statusReply(syscall.Rename(r.text(), r.text()))
		case hardLinkExtension:
			return statusReply(os.Link(r.text(), r.text()))
		}
	}
	return statusReply(errors.ErrUnsupported)
}

// openFlags translates SFTP's flags for opening a file. Their lowest two bits ask to read and to
// write, and the next four are append, create, truncate and exclusive.
func openFlags(asked uint32) int {
	flags := [...]int{os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR}[asked&3]
	for i, flag := range []int{os.O_APPEND, os.O_CREATE, os.O_TRUNC, os.O_EXCL} {
		if asked&(4<<i) != 0 {
			flags |= flag
		}
	}
	return flags
}

// handleReply keeps a file that was just opened and answers with its new handle, or answers with
// the error.
func (s *server) handleReply(f *os.File, err error) reply {
	if err != nil {
		return statusReply(err)
	}
	s.lastHandle++
	handle := strconv.Itoa(s.lastHandle)
	s.open[handle] = f
	return reply{fxpHandle}.text(handle)
}

// useHandle carries out a request on an open file or folder.
func (s *server) useHandle(kind byte, handle string, r *request) reply {
	f := s.open[handle]
	switch kind {
	case fxpRead:
		offset := r.int64()
		data := make([]byte, min(r.uint32(), maxRead))
		n, err := f.ReadAt(data, offset)
		if n == 0 && err != nil {
			return statusReply(err)
		}
		return append(reply{fxpData}.uint32(uint32(n)), data[:n]...)
	case fxpWrite:
		// WriteAt would refuse a pipe, which has no offset, and a file opened with O_APPEND.
		_, _ = f.Seek(r.int64(), io.SeekStart)
		_, err := f.Write(r.bytes())
		return statusReply(err)
	case fxpFstat:
		return attributesReply(f.Stat())
	case fxpFsetstat:
		return statusReply(r.attributes(0).apply("/proc/self/fd/" + strconv.Itoa(int(f.Fd()))))
	case fxpReaddir:
		infos, err := f.Readdir(readdirBatch)
		if len(infos) == 0 {
			return statusReply(err)
		}
		answer := reply{fxpName}.uint32(uint32(len(infos)))
		for _, info := range infos {
			answer = answer.entry(info)
		}
		return answer
	}
	// The request is fxpClose.
	delete(s.open, handle)
	return statusReply(f.Close())
}
