package tree

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// mapTree is a Tree in memory.
type mapTree struct {
	files   map[string]File
	content map[string]string
	// listings has the folders of each call of List.
	listings [][]string
}

// treeOf returns a tree with the files that words describe, and the folders above them. See add.
func treeOf(words string) *mapTree {
	m := &mapTree{files: map[string]File{}, content: map[string]string{}}
	for word := range strings.FieldsSeq(words) {
		m.add(word)
	}
	return m
}

// parseFile reads a word: FOLDER/, SYMLINK->TARGET, HARDLINK=>FILE, FILE=CONTENT, or the name of an empty
// file. Any of those may be followed by ",MODE" and by ",UID:GID".
func parseFile(word string) (h tar.Header, content string) {
	parts := strings.Split(word, ",")
	h = tar.Header{Name: parts[0], Typeflag: tar.TypeReg, Mode: 0o644}
	if name, target, ok := strings.Cut(h.Name, "->"); ok {
		h = tar.Header{Name: name, Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: target}
	} else if name, target, ok := strings.Cut(h.Name, "=>"); ok {
		h = tar.Header{Name: name, Typeflag: tar.TypeLink, Mode: 0o644, Linkname: target}
	} else if strings.HasSuffix(h.Name, "/") {
		h = folderAt(h.Name).Header
	} else {
		h.Name, content, _ = strings.Cut(h.Name, "=")
		h.Size = int64(len(content))
	}
	for _, part := range parts[1:] {
		if strings.Contains(part, ":") {
			must(fmt.Sscanf(part, "%d:%d", &h.Uid, &h.Gid))
		} else {
			h.Mode = must(strconv.ParseInt(part, 8, 64))
		}
	}
	return h, content
}

// add adds or replaces the file that a word describes, as parseFile reads it.
func (m *mapTree) add(word string) {
	h, content := parseFile(word)
	file, name := File{Header: h}, path.Join("/", h.Name)
	if h.Typeflag == tar.TypeLink {
		file = m.files["/"+h.Linkname]
		file.LinkGroup = uint64(len(m.files))
		m.files[file.Name] = file
		content = m.content[file.Name]
	}
	file.Name = name
	m.files[name] = file
	m.content[name] = content
	for above := path.Dir(name); above != "/" && !m.files[above].IsFolder(); above = path.Dir(above) {
		m.files[above] = folderAt(above)
	}
}

// write adds a regular file with any content.
func (m *mapTree) write(name, content string) *mapTree {
	m.add(name)
	file := m.files["/"+name]
	file.Size = int64(len(content))
	m.files[file.Name] = file
	m.content[file.Name] = content
	return m
}

func (m *mapTree) List(_ context.Context, folders []string) ([][]File, error) {
	m.listings = append(m.listings, folders)
	lists := make([][]File, len(folders))
	for i, folder := range folders {
		if folder != "/" && !m.files[folder].IsFolder() {
			return nil, fmt.Errorf("%s was listed, and is no folder", folder)
		}
		for name, file := range m.files {
			if path.Dir(name) == folder {
				lists[i] = append(lists[i], file)
			}
		}
	}
	return lists, nil
}

func (m *mapTree) Digests(_ context.Context, files []File) (digests []Digest, err error) {
	for _, file := range files {
		digests = append(digests, sha256.Sum256([]byte(m.content[file.Name])))
	}
	return digests, nil
}

func (m *mapTree) Read(_ context.Context, files []File, use func(io.Reader) error) error {
	for _, file := range files {
		if err := use(strings.NewReader(m.content[file.Name])); err != nil {
			return err
		}
	}
	return nil
}

// tarOf returns an archive with the entries that words describe, as parseFile reads them.
func tarOf(words string) string {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for word := range strings.FieldsSeq(words) {
		h, content := parseFile(word)
		must(0, out.WriteHeader(&h))
		must(io.WriteString(out, content))
	}
	must(0, out.Close())
	return archive.String()
}

// wordsOf is the reverse of tarOf. It leaves out the modes and owners that parseFile gives by default.
func wordsOf(archive io.Reader) string {
	var words []string
	for entries := tar.NewReader(archive); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(words, " ")
		}
		word := strings.TrimPrefix(must(h, err).Name, "/")
		switch {
		case h.Typeflag == tar.TypeDir:
			word += "/"
		case h.Typeflag == tar.TypeSymlink:
			word += "->" + h.Linkname
		case h.Typeflag == tar.TypeLink:
			word += "=>" + strings.TrimPrefix(h.Linkname, "/")
		case h.Size > 0:
			word += "=" + string(must(io.ReadAll(entries)))
		}
		if plain, _ := parseFile(word); h.Mode != plain.Mode {
			word += fmt.Sprintf(",%o", h.Mode)
		}
		if h.Uid != 0 || h.Gid != 0 {
			word += fmt.Sprintf(",%d:%d", h.Uid, h.Gid)
		}
		words = append(words, word)
	}
}

// copied returns the words of the layer that copies a query's files into an image, or else "error: " and why.
func copied(t *testing.T, from View, q Query, image View, p Placement) string {
	t.Helper()
	var layer bytes.Buffer
	files, err := from.Select(t.Context(), q)
	if err == nil {
		err = WriteLayer(&layer, image, func(l *Layer) error { return l.Add(t.Context(), files, p) })
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return wordsOf(&layer)
}

// selected is copied, into the root of an empty image.
func selected(t *testing.T, from View, q Query) string {
	t.Helper()
	return copied(t, from, q, Empty(), Placement{To: "/"})
}

func paths(words string) Query { return Query{Paths: strings.Fields(words)} }

func expect(t *testing.T, what any, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%+v:\n got %s\nwant %s", what, got, want)
	}
}
