package enginetest

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// This file has a fake guest's jobs for a sync.

// syncedEntry is what a sync has made at a path, and the table of files cannot hold.
type syncedEntry struct {
	Type   folder.Type
	Mode   uint32
	Target string
}

// lender is folder.Lender on the table of files. Its methods but serve need the guest's CPU.
type lender struct {
	guest *guest
	root  string
	// isRecord has the files kept in base64, since a fake commit holds only UTF-8.
	isRecord bool
	staged   []byte
}

func (g *guest) lend(j *guestproto.Job, req *guestproto.Request) error {
	l := &lender{guest: g, root: path.Join("/", req.Path)}
	if req.Op == guestproto.OpLendRecord {
		l.root = fmt.Sprintf("%s/%x", guestproto.RecordFolder, sha256.Sum256([]byte(l.root+req.To)))
		l.isRecord = true
	} else if err := j.Send(&guestproto.Entry{Path: l.root}); err != nil {
		return err
	}
	return j.ServeFolder(l.serve)
}

func (l *lender) serve(req folder.Request, send func(folder.Answer) error) error {
	var answers []folder.Answer
	if !l.guest.do(func() { answers = l.answer(req) }) {
		return io.ErrClosedPipe
	}
	for _, answer := range answers {
		if err := send(answer); err != nil {
			return err
		}
	}
	return nil
}

func (l *lender) content(name string) []byte {
	if l.isRecord {
		data, _ := base64.StdEncoding.DecodeString(l.guest.Memory.Files[name]) // only write has stored it
		return data
	}
	return []byte(l.guest.Memory.Files[name])
}

// entry has no Type if nothing is at the path.
func (l *lender) entry(name string) folder.Entry {
	synced := l.guest.Memory.Synced[name]
	e := folder.Entry{Name: path.Base(name), Age: time.Hour}
	_, isFile := l.guest.Memory.Files[name]
	switch {
	case isFile:
		data := l.content(name)
		e.Type, e.Mode, e.Size = folder.File, cmp.Or(synced.Mode, 0o644), int64(len(data))
		e.Stamp = fmt.Sprintf("%x", sha256.Sum256(data))
	case synced.Type == folder.Symlink:
		e.Type, e.Target, e.Stamp = folder.Symlink, synced.Target, "link to "+synced.Target
	case synced.Type == folder.Folder || len(l.names(name)) > 0:
		e.Type, e.Mode, e.Stamp = folder.Folder, cmp.Or(synced.Mode, 0o755), folder.FolderStamp
	}
	return e
}

// names returns the names in a folder.
func (l *lender) names(parent string) []string {
	paths := slices.Collect(maps.Keys(l.guest.Memory.Files))
	for name, synced := range l.guest.Memory.Synced {
		if synced.Type != folder.File {
			paths = append(paths, name)
		}
	}
	var names []string
	for _, name := range paths {
		if rest, inside := strings.CutPrefix(name, strings.TrimSuffix(parent, "/")+"/"); inside {
			first, _, _ := strings.Cut(rest, "/")
			names = append(names, first)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *lender) answer(req folder.Request) []folder.Answer {
	name := path.Join(l.root, req.Path)
	e := l.entry(name)
	var answer folder.Answer
	switch {
	case req.Op == folder.OpPiece:
		l.staged = append(l.staged, make([]byte, int(req.Piece.Offset)-len(l.staged))...)
		l.staged = append(l.staged, req.Piece.Data...)
		return nil
	case req.Op == folder.OpStage:
		l.staged = nil
	case req.Op != folder.OpList && req.Op != folder.OpDigest && req.Op != folder.OpRead:
		answer = l.change(req, name, e)
	case e.Type == "":
		answer = folder.Answer{Failure: "no such file or directory", Reason: folder.Missing}
	case (req.Op == folder.OpList) != (e.Type == folder.Folder):
		answer.Failure = "not a directory, or not a regular file"
	case req.Op == folder.OpList:
		for _, child := range l.names(name) {
			answer.Entries = append(answer.Entries, l.entry(path.Join(name, child)))
		}
	case req.Op == folder.OpDigest:
		answer.Digest = e.Stamp
	default:
		var answers []folder.Answer
		for data := range slices.Chunk(l.content(name), folder.MaxPiece) {
			answers = append(answers, folder.Answer{Piece: folder.Piece{Offset: answer.Size, Data: data}})
			answer.Size += int64(len(data))
		}
		return append(answers, answer)
	}
	return []folder.Answer{answer}
}

func (l *lender) change(req folder.Request, name string, old folder.Entry) folder.Answer {
	memory := &l.guest.Memory
	if memory.Synced == nil {
		memory.Synced = map[string]syncedEntry{}
	}
	if req.Path != "" && (old.Stamp != req.Stamp || req.Op == folder.OpRemove && len(l.names(name)) > 0) {
		return folder.Answer{Failure: "it changed meanwhile", Reason: folder.Changed}
	}
	if req.Op != folder.OpChmod {
		delete(memory.Files, name)
	}
	switch req.Op {
	case folder.OpWrite:
		data := append(l.staged, make([]byte, int(req.Size)-len(l.staged))...)
		memory.Files[name] = string(data)
		if l.isRecord {
			memory.Files[name] = base64.StdEncoding.EncodeToString(data)
		}
		memory.Synced[name] = syncedEntry{Type: folder.File, Mode: req.Mode}
	case folder.OpMkdir:
		memory.Synced[name] = syncedEntry{Type: folder.Folder, Mode: req.Mode}
	case folder.OpSymlink:
		memory.Synced[name] = syncedEntry{Type: folder.Symlink, Target: req.Target}
	case folder.OpChmod:
		memory.Synced[name] = syncedEntry{Type: old.Type, Mode: req.Mode}
	default:
		delete(memory.Synced, name)
	}
	return folder.Answer{}
}

// watchFolders polls the table of files, and reports those that are in the given folders.
func (g *guest) watchFolders(j *guestproto.Job, root string) error {
	root = path.Join("/", root)
	watched := map[string]bool{root: true}
	err := j.EachEntry(func(e *guestproto.Entry) error {
		watched[path.Join(root, e.Path)] = true
		return nil
	})
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = guestproto.Next[*guestproto.End](j) // returns when the host closes the stream
	}()
	defer func() { <-closed }()

	var before, now map[string]string
	events := []*guestproto.Event{{Change: guestproto.Watching}}
	for g.do(func() { before, now = now, maps.Clone(g.Memory.Files) }) {
		for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(now))) {
			if before == nil || before[name] == now[name] || !strings.HasPrefix(name, root+"/") {
				continue
			}
			// A file in a folder that is not watched shows only if that folder is new.
			for !watched[path.Dir(name)] {
				name = path.Dir(name)
			}
			events = append(events, &guestproto.Event{Change: guestproto.Created, Name: name[len(root)+1:]})
		}
		for _, event := range events {
			_ = j.Send(event) // a stream that has ended ends the loop below
		}
		events = nil
		_ = j.Flush()
		select {
		case <-closed:
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
	return io.ErrClosedPipe
}
