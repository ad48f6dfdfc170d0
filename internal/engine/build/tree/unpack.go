package tree

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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

// unpack places the entries of an archive under p.To. They keep their owners, unless p has one.
func (l *Layer) unpack(ctx context.Context, name string, archive io.Reader, p Placement) error {
	top, err := l.AddFolder(ctx, p.To, p.Owner)
	if err != nil {
		return err
	}
	within := func(name string) string { return path.Join(top, path.Join("/", name)) }
	entries := tar.NewReader(archive)
	for {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("cannot unpack %s: %w", name, err)
		}
		h.Name = within(h.Name)
		if h.Name == top || h.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if h.Typeflag == tar.TypeLink {
			h.Linkname = within(h.Linkname)
		}
		var content io.Reader
		if h.Typeflag != tar.TypeLink && h.FileInfo().Mode().IsRegular() {
			h.Typeflag = tar.TypeReg
			content = entries
		}
		h.PAXRecords = onlyAttributes(h.PAXRecords)
		if _, err := l.place(ctx, *h, content, p); err != nil {
			return fmt.Errorf("cannot unpack %s: %w", name, err)
		}
	}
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
