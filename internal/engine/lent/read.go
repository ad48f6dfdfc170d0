package lent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/folder"
)

// askEach sends one request for each path, and calls receive for each in turn.
func (f *Folder) askEach(ctx context.Context, op folder.Op, paths []string, receive func(i int, next NextFunc) error) error {
	return f.Exchange(ctx, func(_ context.Context, send SendFunc) error {
		for _, path := range paths {
			if err := send(folder.Request{Op: op, Path: path}); err != nil {
				return err
			}
		}
		return nil
	}, func(_ context.Context, next NextFunc) error {
		for i := range paths {
			if err := receive(i, next); err != nil {
				return err
			}
		}
		return nil
	})
}

// Listing is what one folder holds.
type Listing struct {
	// Entries is sorted by name.
	Entries []folder.Entry
	// Err is a *Failure if the folder could not be listed.
	Err error
}

// MaxListedBytes bounds the memory that the listings of one call take. A caller that keeps the
// entries of many calls should apply it to their sum, with EntryBytes.
const MaxListedBytes = 256 << 20

// EntryBytes estimates the memory that an entry takes.
func EntryBytes(e folder.Entry) int { return e.Bytes() }

// ErrTooManyNames is the error for a folder whose listings pass MaxListedBytes.
var ErrTooManyNames = api.Errorf(api.CodeFileFailed, "the folder has too many files").
	WithHint("Ignore some of its subfolders, or choose a smaller folder.")

// List returns a Listing for each of the folders. The name of every entry is safe to join to a path.
func (f *Folder) List(ctx context.Context, folders []string) ([]Listing, error) {
	listings := make([]Listing, len(folders))
	total := 0
	err := f.askEach(ctx, folder.OpList, folders, func(i int, next NextFunc) error {
		answer, err := next()
		if err != nil {
			return err
		}
		entries := answer.Entries
		slices.SortFunc(entries, func(a, b folder.Entry) int { return strings.Compare(a.Name, b.Name) })
		for j, e := range entries {
			if !folder.IsName(e.Name) || j > 0 && e.Name == entries[j-1].Name || e.Size < 0 || e.Stamp == "" {
				return Violation("it listed the entry %.100q", e.Name)
			}
			total += EntryBytes(e)
		}
		if total > MaxListedBytes {
			return ErrTooManyNames
		}
		listings[i] = Listing{Entries: entries, Err: FailureOf(answer)}
		return nil
	})
	return listings, err
}

// Digest is the SHA-256 of a file's content.
type Digest struct {
	Sum [sha256.Size]byte
	// Err is a *Failure if the file could not be read.
	Err error
}

// Digests returns a Digest for each of the files, which the lender computes.
func (f *Folder) Digests(ctx context.Context, files []string) ([]Digest, error) {
	digests := make([]Digest, len(files))
	err := f.askEach(ctx, folder.OpDigest, files, func(i int, next NextFunc) error {
		answer, err := next()
		if err != nil {
			return err
		}
		if digests[i].Err = FailureOf(answer); digests[i].Err != nil {
			return nil
		}
		sum, err := hex.DecodeString(answer.Digest)
		if err != nil || len(sum) != sha256.Size {
			return Violation("%.100q is no SHA-256", answer.Digest)
		}
		copy(digests[i].Sum[:], sum)
		return nil
	})
	return digests, err
}

// Summary returns a text that changes whenever the listing of one of the folders does. Unlike List,
// it takes next to no traffic.
func (f *Folder) Summary(ctx context.Context, folders []string) (summary string, err error) {
	err = f.Exchange(ctx, func(_ context.Context, send SendFunc) error {
		return send(folder.Request{Op: folder.OpSummarize, Paths: folders})
	}, func(_ context.Context, next NextFunc) error {
		answer, err := next()
		if err != nil {
			return err
		}
		summary = answer.Digest
		return FailureOf(answer)
	})
	return summary, err
}

// Read calls use with the content of each of the files in turn, and stops at use's first error. What
// use leaves unread is skipped. A file may have changed since it was listed or digested.
func (f *Folder) Read(ctx context.Context, files []string, use func(i int, content *Content) error) error {
	return f.askEach(ctx, folder.OpRead, files, func(i int, next NextFunc) error {
		content := &Content{next: next}
		if err := use(i, content); err != nil {
			return err
		}
		return content.skipRest()
	})
}

// Content is a file as it arrives. Take it either with Read or with NextPiece. Both fail with a
// *Failure if the lender could not read the file.
type Content struct {
	next NextFunc
	// end is the offset after the last piece. It is the file's size once err is io.EOF.
	end int64
	err error

	// Read has returned all before position, and has still to return rest.
	position int64
	rest     folder.Piece
}

// NextPiece returns the next part of the file that is not a hole, or io.EOF. The caller may keep it.
func (c *Content) NextPiece() (folder.Piece, error) {
	if c.err != nil {
		return folder.Piece{}, c.err
	}
	answer, err := c.next()
	piece := answer.Piece
	pieceEnd := piece.Offset + int64(len(piece.Data))
	switch {
	case err != nil:
		c.err = err
	case answer.IsPiece() && piece.Offset >= c.end && pieceEnd > piece.Offset:
		c.end = pieceEnd
		return piece, nil
	case answer.Failure != "":
		c.err = FailureOf(answer)
	case answer.IsPiece() || answer.Size < c.end:
		c.err = Violation("the pieces of a file overlap, or pass its end")
	default:
		c.end = answer.Size
		c.err = io.EOF
	}
	return folder.Piece{}, c.err
}

// Size returns the file's size, once all of it has been taken.
func (c *Content) Size() int64 { return c.end }

// Read implements io.Reader, and gives zeros for a hole.
func (c *Content) Read(p []byte) (int, error) {
	if len(c.rest.Data) == 0 {
		piece, err := c.NextPiece()
		if errors.Is(err, io.EOF) && c.position < c.end {
			piece.Offset = c.end
		} else if err != nil {
			return 0, err
		}
		c.rest = piece
	}
	n := int(min(c.rest.Offset-c.position, int64(len(p))))
	clear(p[:n])
	if n == 0 {
		n = copy(p, c.rest.Data)
		c.rest = folder.Piece{Offset: c.rest.Offset + int64(n), Data: c.rest.Data[n:]}
	}
	c.position += int64(n)
	return n, nil
}

// skipRest takes what is left of the file. It fails only if the whole exchange has.
func (c *Content) skipRest() error {
	for {
		_, err := c.NextPiece()
		if _, isOfFile := errors.AsType[*Failure](err); isOfFile || errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
