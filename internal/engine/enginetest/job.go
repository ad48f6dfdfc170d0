package enginetest

import (
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

var errNoFile = &guestproto.End{Errno: int64(syscall.ENOENT), Failure: "no such file or directory"}

// serveJob does one of the agent's jobs on the table of files.
func (g *guest) serveJob(stream *guestproto.Stream) {
	defer stream.Close()
	stream.Accept()
	j := guestproto.NewJob(stream)
	req, err := guestproto.Next[*guestproto.Request](j)
	if err == nil {
		err = g.doJob(j, req)
	}
	end, ok := errors.AsType[*guestproto.End](err)
	if !ok {
		end = &guestproto.End{}
		if err != nil {
			end.Failure = err.Error()
		}
	}
	_ = j.Send(end) // the host may have left
}

func (g *guest) doJob(j *guestproto.Job, req *guestproto.Request) error {
	var text string
	var found bool
	if !g.do(func() { text, found = g.Memory.Files[req.Path] }) {
		return io.ErrClosedPipe
	}
	switch req.Op {
	case guestproto.OpStat:
		if !found && !strings.HasPrefix(req.Path, "/lib/modules/") { // a fake needs no modules
			return errNoFile
		}
		return j.Send(&guestproto.Entry{Path: req.Path, Mode: syscall.S_IFREG | 0o644, Size: int64(len(text))})
	case guestproto.OpRead:
		if !found {
			return errNoFile
		}
		_, err := j.SendContent(strings.NewReader(text))
		return err
	case guestproto.OpWrite:
		var content strings.Builder
		if _, err := guestproto.Next[*guestproto.Entry](j); err != nil {
			return err
		}
		if err := j.ReceiveContent(&content); err != nil {
			return err
		}
		if _, err := guestproto.Next[*guestproto.End](j); !errors.Is(err, io.EOF) {
			return err
		}
		g.do(func() { g.Memory.Files[req.Path] = content.String() })
	case guestproto.OpRemove:
		g.do(func() { delete(g.Memory.Files, req.Path) })
	case guestproto.OpSync:
		g.do(g.sync)
	case guestproto.OpGrow, guestproto.OpMkdir:
		// A fake guest has neither hardware to take up nor folders.
	default:
		return errors.ErrUnsupported
	}
	return nil
}
