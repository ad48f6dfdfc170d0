package history

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// docs/limits.md states these.
const (
	maxTextBytes  = 1 << 20
	maxPatchBytes = 16 << 20
)

// file is a name in a view, on the disk or in memory.
type file struct {
	guestproto.Entry
	stamp      ext4.Stamp
	inode      *ext4.Inode // nil in memory
	content    []byte      // of one in memory
	hasContent bool
	digest     uint64 // of the content of one in memory, or 0
}

// onDisk returns nil for nil.
func onDisk(name string, in *ext4.Inode) (*file, error) {
	if in == nil {
		return nil, nil
	}
	target, err := in.Target()
	return &file{stamp: in.Stamp, inode: in, Entry: guestproto.Entry{
		Path: name, Mode: in.Mode, UID: in.UID, GID: in.GID, Size: in.Size, Modified: in.Modified, Target: target,
	}}, err
}

// equal leaves times aside. Either may be nil.
func equal(a, b *file) (bool, error) {
	switch {
	case a == nil || b == nil:
		return a == b, nil
	case a.inode != nil && b.inode != nil:
		return a.inode.Equal(b.inode)
	case a.Mode != b.Mode || a.UID != b.UID || a.GID != b.GID || a.Target != b.Target:
		return false, nil
	case a.hasContent && b.hasContent:
		return bytes.Equal(a.content, b.content), nil
	case a.digest != 0 && b.digest != 0:
		return a.Size == b.Size && a.digest == b.digest, nil
	}
	return !a.HasContent() || a.stamp == b.stamp, nil
}

// text returns nothing for a file that is missing, or is not a plain one.
func (f *file) text() (data []byte, omitted api.Omission, err error) {
	switch {
	case f == nil || !f.HasContent():
		return nil, "", nil
	case f.Size > maxTextBytes || f.inode == nil && !f.hasContent:
		return nil, api.OmittedLarge, nil
	}
	if data = f.content; f.inode != nil {
		data, err = f.inode.Read(maxTextBytes)
	}
	if bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data) {
		omitted = api.OmittedBinary
	}
	return data, omitted, err
}

func (f *file) describe() *api.File {
	if f == nil {
		return nil
	}
	e := f.Entry
	e.Path = path.Base(e.Path)
	return new(engine.FileView(&e))
}

// label is a file's name in a patch, as git writes it.
func (f *file) label(side string) string {
	switch {
	case f == nil || !f.HasContent():
		return "/dev/null"
	case !utf8.ValidString(f.Path) || strings.ContainsFunc(f.Path, func(r rune) bool { return !unicode.IsPrint(r) || r == '"' || r == '\\' }) || strings.HasSuffix(f.Path, " "):
		var quoted []byte
		for _, b := range []byte(side + f.Path) {
			if b < ' ' || b > '~' || b == '"' || b == '\\' {
				quoted = fmt.Appendf(quoted, `\%03o`, b)
			} else {
				quoted = append(quoted, b)
			}
		}
		return `"` + string(quoted) + `"`
	case strings.Contains(f.Path, " "):
		return side + f.Path + "\t"
	}
	return side + f.Path
}

// patcher describes the changes of one reply.
type patcher struct {
	stat  bool
	bytes int
}

func (p *patcher) describe(before, after *file) (api.FileChange, error) {
	c := api.FileChange{Path: cmp.Or(after, before).Path, Change: api.ChangeChanged, Before: before.describe(), After: after.describe()}
	if !utf8.ValidString(c.Path) {
		c.PathBytes = []byte(c.Path)
	}
	if before == nil {
		c.Change = api.ChangeAdded
	} else if after == nil {
		c.Change = api.ChangeRemoved
	}
	if p.stat || (before == nil || !before.HasContent()) && (after == nil || !after.HasContent()) {
		return c, nil
	}
	if p.bytes > maxPatchBytes {
		c.Omitted = api.OmittedLarge
		return c, nil
	}
	older, omitted, err := before.text()
	newer, alsoOmitted, otherErr := after.text()
	if c.Omitted, err = cmp.Or(omitted, alsoOmitted), cmp.Or(err, otherErr); c.Omitted == "" && err == nil {
		_, c.Patch, _ = strings.Cut(string(diff.Diff(before.label("a"), older, after.label("b"), newer)), "\n") // its first line repeats the labels
		p.bytes += len(c.Patch)
	}
	return c, err
}
