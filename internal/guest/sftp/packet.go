package sftp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// These are the types of packet in draft-ietf-secsh-filexfer-02, which defines version 3.
const (
	fxpInit = 1 + iota
	fxpVersion
	fxpOpen
	fxpClose
	fxpRead
	fxpWrite
	fxpLstat
	fxpFstat
	fxpSetstat
	fxpFsetstat
	fxpOpendir
	fxpReaddir
	fxpRemove
	fxpMkdir
	fxpRmdir
	fxpRealpath
	fxpStat
	fxpRename
	fxpReadlink
	fxpSymlink

	fxpStatus   = 101
	fxpHandle   = 102
	fxpData     = 103
	fxpName     = 104
	fxpAttrs    = 105
	fxpExtended = 200
)

// These flags say which attributes a packet has.
const (
	hasSize = 1 << iota
	hasOwner
	hasMode
	hasTimes
)

// These are the codes in a status packet.
const (
	statusOK          = 0
	statusEOF         = 1
	statusNoSuchFile  = 2
	statusDenied      = 3
	statusFailure     = 4
	statusUnsupported = 8
)

var bigEndian = binary.BigEndian

// request is the part of a packet that has not been read yet. Each method reads the next field.
// Reading past the end panics, which ends only this client's session, since each has its own
// process.
type request []byte

func (r *request) take(n int) []byte {
	// Limiting the capacity makes a field that runs past the packet's end panic.
	taken := (*r)[:n:len(*r)]
	*r = (*r)[n:]
	return taken
}

func (r *request) uint32() uint32 { return bigEndian.Uint32(r.take(4)) }

func (r *request) int64() int64 { return int64(bigEndian.Uint64(r.take(8))) }

func (r *request) bytes() []byte { return r.take(int(r.uint32())) }

func (r *request) text() string { return string(r.bytes()) }

// attributes are the file attributes in a request. present has the flags of those that the client
// sent.
type attributes struct {
	present, uid, gid, mode uint32
	size                    int64
	accessed, modified      time.Time
}

// attributes reads file attributes, with defaultMode for a mode that the client left out. It
// ignores extended attributes, which come last in any packet.
func (r *request) attributes(defaultMode uint32) attributes {
	a := attributes{present: r.uint32(), mode: defaultMode}
	if a.present&hasSize != 0 {
		a.size = r.int64()
	}
	if a.present&hasOwner != 0 {
		a.uid = r.uint32()
		a.gid = r.uint32()
	}
	if a.present&hasMode != 0 {
		a.mode = r.uint32() & 0o7777
	}
	if a.present&hasTimes != 0 {
		a.accessed = time.Unix(int64(r.uint32()), 0)
		a.modified = time.Unix(int64(r.uint32()), 0)
	}
	return a
}

// apply sets the attributes that are present on a file. It tries all of them even if one fails.
func (a attributes) apply(path string) (err error) {
	if a.present&hasSize != 0 {
		err = os.Truncate(path, a.size)
	}
	if a.present&hasOwner != 0 {
		err = errors.Join(err, os.Chown(path, int(a.uid), int(a.gid)))
	}
	if a.present&hasMode != 0 {
		err = errors.Join(err, syscall.Chmod(path, a.mode))
	}
	if a.present&hasTimes != 0 {
		err = errors.Join(err, os.Chtimes(path, a.accessed, a.modified))
	}
	return err
}

// reply is a packet under construction: its type, and then the fields that follow its id. Each
// method appends fields.
type reply []byte

func (r reply) uint32(numbers ...uint32) reply {
	for _, n := range numbers {
		r = bigEndian.AppendUint32(r, n)
	}
	return r
}

func (r reply) text(s string) reply { return append(r.uint32(uint32(len(s))), s...) }

func (r reply) attributes(info fs.FileInfo) reply {
	stat := info.Sys().(*syscall.Stat_t)
	r = bigEndian.AppendUint64(r.uint32(hasSize|hasOwner|hasMode|hasTimes), uint64(stat.Size))
	return r.uint32(stat.Uid, stat.Gid, stat.Mode, uint32(stat.Atim.Sec), uint32(stat.Mtim.Sec))
}

// entry appends one name of a folder's listing: the name, a line like that of ls -l, and the
// attributes.
func (r reply) entry(info fs.FileInfo) reply {
	// typeLetters has the letter of ls for each value of a mode's S_IFMT bits.
	const typeLetters = "?pc?d?b?-?l?s???"
	stat := info.Sys().(*syscall.Stat_t)
	typeLetter := typeLetters[stat.Mode&syscall.S_IFMT>>12]
	line := fmt.Sprintf("%c%s %4d %-8d %-8d %8d %s %s", typeLetter, info.Mode().Perm().String()[1:],
		stat.Nlink, stat.Uid, stat.Gid, stat.Size, info.ModTime().Format("Jan _2 15:04"), info.Name())
	return r.text(info.Name()).text(line).attributes(info)
}

// statusReply reports the outcome of a request. A nil error is success.
func statusReply(err error) reply {
	message := "Success"
	if err != nil {
		message = err.Error()
	}
	const language = ""
	return reply{fxpStatus}.uint32(statusCode(err)).text(message).text(language)
}

func statusCode(err error) uint32 {
	switch {
	case err == nil:
		return statusOK
	case errors.Is(err, io.EOF):
		return statusEOF
	case errors.Is(err, fs.ErrNotExist):
		return statusNoSuchFile
	case errors.Is(err, fs.ErrPermission):
		return statusDenied
	case errors.Is(err, errors.ErrUnsupported):
		return statusUnsupported
	default:
		return statusFailure
	}
}

// attributesReply answers with the result of a stat call.
func attributesReply(info fs.FileInfo, err error) reply {
	if err != nil {
		return statusReply(err)
	}
	return reply{fxpAttrs}.attributes(info)
}

// nameReply answers with a list of one name that has no attributes, or with the error.
func nameReply(name string, err error) reply {
	if err != nil {
		return statusReply(err)
	}
	return reply{fxpName}.uint32(1).text(name).text(name).uint32(0)
}
