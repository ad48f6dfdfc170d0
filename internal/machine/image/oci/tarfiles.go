package oci

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
)

// Files opens the files of an archive or a folder, by their paths from its root.
type Files func(name string) (io.ReadCloser, error)

// These bound what a tar file's index may cost.
const (
	maxTarEntries = 100_000
	maxTarPath    = 512
	maxLinkHops   = 16
)

// tarIndex says where each file of a tar file is. Its keys are clean, absolute paths.
type tarIndex struct {
	contents map[string]*io.SectionReader
	// links has the target of each link. Tools store a layer that occurs twice as a link.
	links map[string]string
}

// TarFiles returns the files in a tar file that is not compressed. It reads only the headers.
func TarFiles(file io.ReaderAt, size int64) (Files, error) {
	index := tarIndex{contents: map[string]*io.SectionReader{}, links: map[string]string{}}
	whole := io.NewSectionReader(file, 0, size)
	entries := tar.NewReader(whole)
	for count := range maxTarEntries {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return index.open, nil
		case err != nil && count == 0:
			return nil, unreadable(errors.New("it is no tar file"))
		case err != nil:
			return nil, damaged(err)
		case len(header.Name) > maxTarPath || len(header.Linkname) > maxTarPath:
			continue
		}
		name := path.Join("/", header.Name)
		switch header.Typeflag {
		case tar.TypeReg:
			// Asking a SectionReader for its position cannot fail.
			offset, _ := whole.Seek(0, io.SeekCurrent)
			index.contents[name] = io.NewSectionReader(file, offset, header.Size)
		case tar.TypeSymlink:
			index.links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			index.links[name] = path.Join("/", header.Linkname)
		}
	}
	return nil, unreadable(fmt.Errorf("it has more than %d files", maxTarEntries))
}

func (index tarIndex) open(name string) (io.ReadCloser, error) {
	target := path.Join("/", name)
	for range maxLinkHops {
		if content := index.contents[target]; content != nil {
			return io.NopCloser(io.NewSectionReader(content, 0, content.Size())), nil
		}
		target = index.links[target]
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}
