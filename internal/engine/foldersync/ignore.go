package foldersync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode"

	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// This file says which entries of a tree a sync leaves out.

const ignoreFile = ".gitignore"

// maxIgnoreBytes limits one ignoreFile.
const maxIgnoreBytes = 1 << 20

// ignores reports whether a path is kept out of a sync.
func (t *tree) ignores(name string, isFolder bool) bool {
	return isNeverSynced(path.Base(name)) || t.rules.match(name, isFolder)
}

func isNeverSynced(name string) bool { return isRepository(name) || folder.IsTemporary(name) }

// isRepository reports whether any file system takes a name for .git, which is never synced. Two copies
// of that folder cannot be merged by file, and its hooks would let a guest run programs on the user's computer.
func isRepository(name string) bool {
	// HFS+ skips characters that have no width.
	name = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	// Windows drops the name of a stream and any dots and spaces at the end, and has a short name too.
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// errRulesChanged is the error of a folder whose ignore file was being saved just as it was read.
var errRulesChanged = errors.New("its " + ignoreFile + " changed during the sync")

// readRules adds the rules of some folders. A folder whose rules cannot be read counts as unreadable,
// since a sync might otherwise send what was meant to stay.
func (t *tree) readRules(ctx context.Context, from *lent.Folder, folders []*node) error {
	var files, parents []*node
	for _, parent := range folders {
		for _, n := range parent.children {
			// Git does not follow a symlink here either.
			if n.entry.Name == ignoreFile && n.version.kind == file {
				files = append(files, n)
				parents = append(parents, parent)
			}
		}
	}
	return from.Read(ctx, pathsOf(files), func(i int, c *lent.Content) error {
		saved, err := io.ReadAll(io.LimitReader(c, maxIgnoreBytes+1))
		if len(saved) > maxIgnoreBytes {
			err = &lent.Failure{Cause: "it is larger than 1 MiB"}
		}
		if failure, ok := errors.AsType[*lent.Failure](err); ok {
			parents[i].err = fmt.Errorf("its %s: %s", ignoreFile, failure.Cause)
			if failure.Reason == folder.Missing || failure.Reason == folder.Changed {
				parents[i].err = errRulesChanged
			}
			parents[i].children = nil
			return nil
		}
		// A compiled rule takes many times the memory of its text.
		const growth = 64
		t.size += growth * len(saved)
		if t.size > lent.MaxListedBytes {
			return lent.ErrTooManyNames
		}
		t.ruleFiles[files[i].path] = saved
		t.rules.add(parents[i].path, saved)
		return err
	})
}
