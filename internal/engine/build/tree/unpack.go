package tree

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/ramet-vm/ramet/internal/machine/image/oci"
)

// openArchive tells a tar file by its content, as Docker does, and returns it without its compression.
// For any other content, archive is nil and whole reads that content from its start.
func openArchive(content io.Reader) (archive io.ReadCloser, whole io.Reader, err error) {
	// This holds the first block of any compression, of which bzip2's is the largest.
	const probeBytes = 1 << 20
	start, err := io.ReadAll(io.LimitReader(content, probeBytes))
	if err != nil {
		return nil, nil, err
	}
	whole = io.MultiReader(bytes.NewReader(start), content)
	if !startsTar(start) {
		return nil, whole, nil
	}
	archive, err = oci.Decompress(whole)
	return archive, nil, err
}

func startsTar(start []byte) bool {
	plain, err := oci.Decompress(bytes.NewReader(start))
	if err != nil {
		return false
	}
	defer plain.Close()
	_, err = tar.NewReader(plain).Next()
	return err == nil
}

// unpack places the entries of an archive under p.To. As in Docker, they keep their modes, and also their
// owners unless p has one.
func (l *Layer) unpack(ctx context.Context, name string, archive io.Reader, p Placement) error {
	top, err := l.AddFolder(ctx, p.To, p.Owner)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(archive); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = l.addEntry(ctx, *h, entries, Placement{To: top, Owner: p.Owner})
		}
		if err != nil {
			return fmt.Errorf("cannot unpack %s: %w", name, err)
		}
	}
}

// addEntry places one entry of an archive under p.To, which has no symlinks.
func (l *Layer) addEntry(ctx context.Context, h tar.Header, content io.Reader, p Placement) (err error) {
	if h.Name, err = l.locateUnder(ctx, p.To, h.Name); err != nil {
		return err
	}
	switch {
	case h.Name == p.To || h.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case h.Typeflag == tar.TypeLink:
		if h.Linkname, err = l.locateUnder(ctx, p.To, h.Linkname); err != nil {
			return err
		}
		content = nil
	case h.FileInfo().Mode().IsRegular():
		h.Typeflag = tar.TypeReg
	default:
		content = nil
	}
	h.PAXRecords = onlyAttributes(h.PAXRecords)
	_, err = l.place(ctx, h, content, p)
	return err
}

// locateUnder returns the path in the image of a name in an archive. It follows the symlinks above that
// name as if top were the root, so that no entry lands outside top.
func (l *Layer) locateUnder(ctx context.Context, top, name string) (string, error) {
	above, last := path.Split(path.Join("/", name))
	parent, err := resolve(ctx, above, func(ctx context.Context, folder, name string) (File, bool, error) {
		file, found, err := l.child(ctx, path.Join(top, folder), name)
		file.Name = path.Join(folder, name)
		return file, found, err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return path.Join(top, parent.Name, last), nil
}

// attributePrefix starts the records of a tar header that are extended attributes.
const attributePrefix = "SCHILY.xattr."

func onlyAttributes(records map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range records {
		if strings.HasPrefix(key, attributePrefix) {
			kept[key] = value
		}
	}
	return kept
}
