package enginetest

import (
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// A fake guest's files have no modes, owners or times, and a folder exists only while it has a file.

var (
	errNoFile   = &guestproto.End{Errno: int64(syscall.ENOENT), Failure: "no such file or directory"}
	errNotEmpty = &guestproto.End{Errno: int64(syscall.ENOTEMPTY), Failure: "directory not empty"}
)

// serveJob does one of the agent's jobs on the table of files.
func (g *guest) serveJob(stream *guestproto.Stream) {
	defer stream.Close()
	stream.Accept()
	j := guestproto.NewJob(stream)
	req, err := guestproto.Next[*guestproto.Request](j)
	if err == nil {
		j.Holes = req.Holes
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

// doJob sends all of a request's answer but the End.
func (g *guest) doJob(j *guestproto.Job, req *guestproto.Request) error {
	// tree has the file at the request's path, or all the files below that folder, by the rest of their paths.
	tree := map[string]string{}
	alive := g.do(func() {
		for name, text := range g.Memory.Files {
			if rest, ok := strings.CutPrefix(name, strings.TrimSuffix(req.Path, "/")); ok && (rest == "" || rest[0] == '/') {
				tree[rest] = text
			}
		}
	})
	if !alive {
		return io.ErrClosedPipe
	}
	switch req.Op {
	case guestproto.OpWrite:
		return g.write(j, req)
	case guestproto.OpUnpack, guestproto.OpLayer:
		return g.unpack(j, req.Path)
	case guestproto.OpMkdir:
		return sendIfLong(j, req, describe(req.Path, nil))
	case guestproto.OpLend, guestproto.OpLendRecord:
		return g.lend(j, req)
	case guestproto.OpWatchFolders:
		return g.watchFolders(j, req.Path)
	case guestproto.OpSync:
		g.do(g.sync)
		return nil
	case guestproto.OpMountSlot, guestproto.OpUnmountSlot, guestproto.OpFreezeSlot:
		return g.doSlotJob(j, req)
	case guestproto.OpGrow:
		// A fake guest has no hardware to take up.
		return nil
	case guestproto.OpStat, guestproto.OpRead, guestproto.OpList, guestproto.OpPack, guestproto.OpMove, guestproto.OpRemove:
		if strings.HasPrefix(req.Path, "/lib/modules/") {
			// A fake needs no modules, so it claims to have each.
			tree[""] = ""
		}
		return g.doJobOnTree(j, req, tree)
	default:
		return errors.ErrUnsupported
	}
}

// doJobOnTree is doJob for the operations whose path must exist.
func (g *guest) doJobOnTree(j *guestproto.Job, req *guestproto.Request, tree map[string]string) error {
	text, isFile := tree[""]
	switch {
	case len(tree) == 0:
		return errNoFile
	case req.Op == guestproto.OpStat:
		return j.Send(describe(req.Path, tree))
	case req.Op == guestproto.OpList:
		return list(j, tree)
	case req.Op == guestproto.OpPack:
		return pack(j, path.Base(req.Path), tree)
	case req.Op == guestproto.OpRead && !isFile:
		return syscall.EISDIR
	case req.Op == guestproto.OpRead:
		_, err := j.SendContent(strings.NewReader(text))
		return err
	case req.Op == guestproto.OpRemove && !isFile && !req.Recursive:
		return errNotEmpty
	}
	// What is left is a removal or a move.
	g.do(func() {
		for rest, text := range tree {
			delete(g.Memory.Files, req.Path+rest)
			if req.Op == guestproto.OpMove {
				g.Memory.Files[req.To+rest] = text
			}
		}
	})
	return sendIfLong(j, req, describe(req.To, tree))
}

// describe returns the entry of a tree's root, under the given name.
func describe(name string, tree map[string]string) *guestproto.Entry {
	if text, isFile := tree[""]; isFile {
		return fileEntry(name, text)
	}
	return &guestproto.Entry{Path: name, Mode: syscall.S_IFDIR | 0o755}
}

func fileEntry(name, text string) *guestproto.Entry {
	return &guestproto.Entry{Path: name, Mode: syscall.S_IFREG | 0o644, Size: int64(len(text))}
}

func sendIfLong(j *guestproto.Job, req *guestproto.Request, e *guestproto.Entry) error {
	if !req.Long {
		return nil
	}
	return j.Send(e)
}

// list sends the names in a folder, in order. It enters no subfolder.
func list(j *guestproto.Job, tree map[string]string) error {
	entries := map[string]*guestproto.Entry{}
	for rest, text := range tree {
		if rest == "" {
			return syscall.ENOTDIR
		}
		name, _, isFolder := strings.Cut(rest[1:], "/")
		entries[name] = fileEntry(name, text)
		if isFolder {
			entries[name] = describe(name, nil)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := j.Send(entries[name]); err != nil {
			return err
		}
	}
	return nil
}

// pack sends a tree's files, without entries for its folders.
func pack(j *guestproto.Job, root string, tree map[string]string) error {
	for _, rest := range slices.Sorted(maps.Keys(tree)) {
		if err := j.Send(fileEntry(root+rest, tree[rest])); err != nil {
			return err
		}
		if _, err := j.SendContent(strings.NewReader(tree[rest])); err != nil {
			return err
		}
	}
	return nil
}

// write replaces a file only once all of the job has arrived.
func (g *guest) write(j *guestproto.Job, req *guestproto.Request) error {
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
	return sendIfLong(j, req, fileEntry(req.Path, content.String()))
}

// unpack creates a tree's regular files in a folder.
func (g *guest) unpack(j *guestproto.Job, folder string) error {
	return j.EachEntry(func(e *guestproto.Entry) error {
		if !e.HasContent() {
			return nil
		}
		var content strings.Builder
		if err := j.ReceiveContent(&content); err != nil {
			return err
		}
		g.do(func() { g.Memory.Files[path.Join("/", folder, path.Clean("/"+e.Path))] = content.String() })
		return nil
	})
}
