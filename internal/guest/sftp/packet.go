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

// The packets of draft-ietf-secsh-filexfer-02.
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

// Which attributes a packet has.
const (
	hasSize = 1 << iota
	hasOwner
	hasMode
	hasTimes
)

var be = binary.BigEndian

// request is what is left of a packet. Reading past its end panics, which ends
// this client's session alone.
type request []byte

func (r *request) take(n int) (taken []byte) {
	taken, *r = (*r)[:n:len(*r)], (*r)[n:]
	return taken
}

func (r *request) uint32() uint32 { return be.Uint32(r.take(4)) }
func (r *request) int64() int64   { return int64(be.Uint64(r.take(8))) }
func (r *request) bytes() []byte  { return r.take(int(r.uint32())) }
func (r *request) text() string   { return string(r.bytes()) }

type attributes struct {
	has, uid, gid, mode uint32
	size                int64
	accessed, modified  time.Time
}

// attributes reads all but the extended ones, which come last in any packet.
func (r *request) attributes(mode uint32) attributes {
	a := attributes{has: r.uint32(), mode: mode}
	if a.has&hasSize != 0 {
		a.size = r.int64()
	}
	if a.has&hasOwner != 0 {
		a.uid, a.gid = r.uint32(), r.uint32()
	}
	if a.has&hasMode != 0 {
		a.mode = r.uint32() & 0o7777
	}
	if a.has&hasTimes != 0 {
		a.accessed, a.modified = time.Unix(int64(r.uint32()), 0), time.Unix(int64(r.uint32()), 0)
	}
	return a
}

func (a attributes) apply(path string) (err error) {
	if a.has&hasSize != 0 {
		err = os.Truncate(path, a.size)
	}
	if a.has&hasOwner != 0 {
		err = errors.Join(err, os.Chown(path, int(a.uid), int(a.gid)))
	}
	if a.has&hasMode != 0 {
		err = errors.Join(err, syscall.Chmod(path, a.mode))
	}
	if a.has&hasTimes != 0 {
		err = errors.Join(err, os.Chtimes(path, a.accessed, a.modified))
	}
	return err
}

// reply is a packet's type, and what follows its id.
type reply []byte

func (r reply) uint32(numbers ...uint32) reply {
	for _, n := range numbers {
		r = be.AppendUint32(r, n)
	}
	return r
}

func (r reply) text(s string) reply { return append(r.uint32(uint32(len(s))), s...) }

func (r reply) attributes(info fs.FileInfo) reply {
	stat := info.Sys().(*syscall.Stat_t)
	r = be.AppendUint64(r.uint32(hasSize|hasOwner|hasMode|hasTimes), uint64(stat.Size))
	return r.uint32(stat.Uid, stat.Gid, stat.Mode, uint32(stat.Atim.Sec), uint32(stat.Mtim.Sec))
}

func (r reply) entry(info fs.FileInfo) reply {
	stat := info.Sys().(*syscall.Stat_t)
	kind := "?pc?d?b?-?l?s???"[stat.Mode>>12&15]
	long := fmt.Sprintf("%c%s %4d %-8d %-8d %8d %s %s", kind, info.Mode().Perm().String()[1:],
		stat.Nlink, stat.Uid, stat.Gid, stat.Size, info.ModTime().Format("Jan _2 15:04"), info.Name())
	return r.text(info.Name()).text(long).attributes(info)
}

func status(err error) reply {
	code, message := uint32(0), "Success"
	if err != nil {
		code, message = 4, err.Error()
	}
	for number, cause := range map[uint32]error{1: io.EOF, 2: fs.ErrNotExist, 3: fs.ErrPermission, 8: errors.ErrUnsupported} {
		if errors.Is(err, cause) {
			code = number
		}
	}
	return reply{fxpStatus}.uint32(code).text(message).text("")
}

func described(info fs.FileInfo, err error) reply {
	if err != nil {
		return status(err)
	}
	return reply{fxpAttrs}.attributes(info)
}

func named(name string, err error) reply {
	if err != nil {
		return status(err)
	}
	return reply{fxpName}.uint32(1).text(name).text(name).uint32(0)
}
