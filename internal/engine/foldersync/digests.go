package foldersync

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// This file finds out what is in the files of a tree.

const (
	// digestBatch is how many files are digested between two reports of progress.
	digestBatch = 2048
	// maxGuestDigest is the size of the largest file that a guest digests itself. Under emulation it
	// sends a file faster than it hashes one, and it need not send the holes.
	maxGuestDigest = 64 << 10
)

// addDigests gives each file its digest. known returns the digest of a file whose stamp vouches for
// it, and the other files are read. report is told of progress, in KiB.
func (t *tree) addDigests(
	ctx context.Context, from *lent.Folder, at side, known func(*node) (digest, bool), report func(done, total int),
) error {
	var byLender, byDaemon []*node
	done, total := 0, 0
	for _, n := range t.nodes {
		if n.version.kind != file {
			continue
		}
		n.version.digest, n.stampHolds = known(n)
		switch {
		case n.stampHolds:
			continue
		case at == machine && n.entry.Size > maxGuestDigest:
			byDaemon = append(byDaemon, n)
		default:
			byLender = append(byLender, n)
		}
		total += stepKiB + int(n.entry.Size>>10)
	}
	set := func(n *node, found lent.Digest) {
		n.err = found.Err
		n.version.digest = digestOf(found.Sum)
		n.sum = hex.EncodeToString(found.Sum[:])
		n.stampHolds = n.err == nil && n.entry.IsSettled()
		done += stepKiB + int(n.entry.Size>>10)
	}

	// A disk is faster if one folder is read after the other.
	slices.SortFunc(byLender, func(a, b *node) int { return strings.Compare(a.path, b.path) })
	for batch := range slices.Chunk(byLender, digestBatch) {
		report(done, total)
		digests, err := from.Digests(ctx, pathsOf(batch))
		if err != nil {
			return err
		}
		for i, n := range batch {
			set(n, digests[i])
		}
	}
	return from.Read(ctx, pathsOf(byDaemon), func(i int, c *lent.Content) error {
		sum, err := hashContent(ctx, c, func(piece folder.Piece) error {
			report(min(done+int(piece.Offset>>10), total), total)
			return nil
		})
		if _, isOfFile := errors.AsType[*lent.Failure](err); err != nil && !isOfFile {
			return err
		}
		set(byDaemon[i], lent.Digest{Sum: sum, Err: err})
		return nil
	})
}

var zeros [64 << 10]byte

// hashContent returns a file's SHA-256, and passes each of its pieces to use.
func hashContent(ctx context.Context, c *lent.Content, use func(folder.Piece) error) (sum [sha256.Size]byte, _ error) {
	hash := sha256.New()
	for hashed := int64(0); ; {
		piece, err := c.NextPiece()
		ended := errors.Is(err, io.EOF)
		if ended {
			piece.Offset = c.Size()
		} else if err != nil {
			return sum, err
		}
		for hashed < piece.Offset {
			// A hole costs its sender nothing, so it may be of any size.
			if ctx.Err() != nil {
				return sum, context.Cause(ctx)
			}
			hole := zeros[:min(int64(len(zeros)), piece.Offset-hashed)]
			hash.Write(hole)
			hashed += int64(len(hole))
		}
		if ended {
			return [sha256.Size]byte(hash.Sum(nil)), nil
		}
		hash.Write(piece.Data)
		hashed += int64(len(piece.Data))
		if err := use(piece); err != nil {
			return sum, err
		}
	}
}
