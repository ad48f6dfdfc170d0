package tree

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

// Placement says where a step's files go, and what they become.
type Placement struct {
	// To is an absolute path. A file goes into it if it ends in a slash or is a folder.
	To string
	// Owner and Mode replace the files' own, unless they are nil.
	Owner *Owner
	Mode  Mode
	// Unpack says that a file which is named as a source is unpacked into To if it is a tar archive.
	Unpack bool
}

// Layer writes a tar file that adds files to an image. Every name in that tar is an absolute path
// without symlinks, and every missing folder has an entry.
type Layer struct {
	out *tar.Writer
	// image is what the layer is laid over.
	image View
	// added has the files that the layer has so far, by their folders and then by their names.
	added map[string]map[string]File
	// newFolders has the added folders that the image lacks.
	newFolders map[string]bool
}

// WriteLayer writes the tar file of a layer for an image, with the files that fill adds.
func WriteLayer(to io.Writer, image View, fill func(*Layer) error) error {
	l := &Layer{out: tar.NewWriter(to), image: image, added: map[string]map[string]File{}, newFolders: map[string]bool{}}
	if err := fill(l); err != nil {
		return err
	}
	return l.out.Close()
}

// child is View.child for the image with the layer on it.
func (l *Layer) child(ctx context.Context, folder, name string) (_ File, found bool, err error) {
	if file, found := l.added[folder][name]; found || l.newFolders[folder] {
		return file, found, nil
	}
	return l.image.child(ctx, folder, name)
}

// AddFolder makes the folder at a path and those above it, as far as they are missing, and returns its
// path without symlinks. owner may be nil for root.
func (l *Layer) AddFolder(ctx context.Context, name string, owner *Owner) (string, error) {
	return l.addFolder(ctx, name, Placement{Owner: owner})
}

// addFolder gives p's mode only to the last folder, since a file's mode would close the way to it.
func (l *Layer) addFolder(ctx context.Context, name string, p Placement) (string, error) {
	folder, err := resolve(ctx, name, l.child)
	if err == nil && !folder.IsFolder() {
		return "", fmt.Errorf("%s is not a folder in the image", folder.Name)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return folder.Name, err
	}
	if _, err := l.AddFolder(ctx, path.Dir(folder.Name), p.Owner); err != nil {
		return "", err
	}
	folder = folderAt(folder.Name)
	folder.ModTime = time.Now()
	l.startFolder(folder.Name)
	return folder.Name, l.write(folder.Header, nil, p)
}

// startFolder notes that a folder is empty, whatever an earlier folder at its path had in it.
func (l *Layer) startFolder(name string) {
	l.newFolders[name] = true
	delete(l.added, name)
}

// Add places a selection's files. A folder's content goes into p.To.
func (l *Layer) Add(ctx context.Context, s *Selection, p Placement) error {
	for _, source := range s.sources {
		if err := l.addSource(ctx, s, source, p); err != nil {
			return err
		}
	}
	return nil
}

func (l *Layer) addSource(ctx context.Context, s *Selection, from source, p Placement) error {
	if from.top.IsFolder() {
		return l.addContentOf(ctx, s, from, p)
	}
	h := from.top.Header
	h.Name = from.name
	if !from.top.isRegular() {
		return l.AddFile(ctx, h, nil, p)
	}
	return s.read(ctx, []File{from.top}, func(_ File, content io.Reader) error { return l.AddFile(ctx, h, content, p) })
}

// AddFile places one file, whose Name is what it is called in a folder. content is nil unless it is a
// regular file.
func (l *Layer) AddFile(ctx context.Context, h tar.Header, content io.Reader, p Placement) error {
	if p.Unpack && content != nil {
		archive, whole, err := openArchive(content)
		if err != nil {
			return err
		}
		if archive != nil {
			defer archive.Close()
			return l.unpack(ctx, h.Name, archive, p)
		}
		content = whole
	}
	there, err := resolve(ctx, p.To, l.child)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	name := there.Name
	if strings.HasSuffix(p.To, "/") || err == nil && there.IsFolder() {
		name = path.Join(there.Name, h.Name)
	}
	if old, err := resolve(ctx, name, l.child); err == nil && old.IsFolder() && old.Name == name {
		return fmt.Errorf("%s is a folder in the image, and a file cannot replace it", name)
	}
	h.Name = name
	_, err = l.place(ctx, h, content, p)
	return err
}

// addContentOf places all that is under a source's folder.
func (l *Layer) addContentOf(ctx context.Context, s *Selection, from source, p Placement) error {
	top, err := l.addFolder(ctx, p.To, p)
	if err != nil {
		return err
	}
	placeFile := func(file File, content io.Reader) (string, error) {
		file.Name = path.Join(top, from.relative(file))
		return l.place(ctx, file.Header, content, p)
	}
	// The content of all files is read in one go, so the folders come before it and the hard links after.
	var withContent, hardLinks []File
	placedAt := map[uint64]string{}
	for _, file := range from.below {
		_, isLinked := placedAt[file.LinkGroup]
		switch {
		case file.IsFolder() && l.leadsIntoUsr(ctx, path.Join(top, from.relative(file))):
			// The folder's content goes through the symlink.
		case !file.isRegular():
			if _, err := placeFile(file, nil); err != nil {
				return err
			}
		case file.LinkGroup != 0 && isLinked:
			hardLinks = append(hardLinks, file)
		default:
			placedAt[file.LinkGroup] = ""
			withContent = append(withContent, file)
		}
	}
	err = s.read(ctx, withContent, func(file File, content io.Reader) (err error) {
		placedAt[file.LinkGroup], err = placeFile(file, content)
		return err
	})
	if err != nil {
		return err
	}
	for _, file := range hardLinks {
		file.Typeflag = tar.TypeLink
		file.Linkname = placedAt[file.LinkGroup]
		if _, err := placeFile(file, nil); err != nil {
			return err
		}
	}
	return nil
}

// leadsIntoUsr reports whether a path is a symlink such as /bin to /usr/bin. If a folder replaced that,
// the image could run no program.
func (l *Layer) leadsIntoUsr(ctx context.Context, name string) bool {
	if path.Dir(name) != "/" {
		return false
	}
	target, err := resolve(ctx, name, l.child)
	return err == nil && target.IsFolder() && strings.HasPrefix(target.Name, "/usr/")
}

// place adds a file at its Name, and returns that path without symlinks. A folder merges with a folder,
// and otherwise the file replaces what is there.
func (l *Layer) place(ctx context.Context, h tar.Header, content io.Reader, p Placement) (string, error) {
	parent, err := l.AddFolder(ctx, path.Dir(h.Name), p.Owner)
	if err != nil {
		return "", err
	}
	h.Name = path.Join(parent, path.Base(h.Name))
	old, exists, err := l.child(ctx, parent, path.Base(h.Name))
	if err != nil {
		return "", err
	}
	if h.Typeflag == tar.TypeDir && (!exists || !old.IsFolder()) {
		l.startFolder(h.Name)
	}
	return h.Name, l.write(h, content, p)
}

func (l *Layer) write(h tar.Header, content io.Reader, p Placement) error {
	if p.Owner != nil {
		h.Uid, h.Gid = p.Owner.UID, p.Owner.GID
	}
	if p.Mode != nil && h.Typeflag != tar.TypeSymlink {
		p.Mode(&h)
	}
	if content == nil {
		h.Size = 0
	}
	// PAX keeps times to the nanosecond, which make and Python compare.
	h.Format = tar.FormatPAX
	folder := path.Dir(h.Name)
	if l.added[folder] == nil {
		l.added[folder] = map[string]File{}
	}
	l.added[folder][path.Base(h.Name)] = File{Header: tar.Header{Name: h.Name, Typeflag: h.Typeflag, Linkname: h.Linkname}}
	if err := l.out.WriteHeader(&h); err != nil || content == nil {
		return err
	}
	_, err := io.CopyN(l.out, content, h.Size)
	return err
}

// ChangedError says that a file was changed while a step took it.
type ChangedError string

func (e ChangedError) Error() string { return string(e) + " changed while it was read" }

// read calls use with each file's content. It fails with a ChangedError unless that is the content
// that the selection was listed and digested with, since the cache would otherwise keep a wrong result.
func (s *Selection) read(ctx context.Context, files []File, use func(File, io.Reader) error) error {
	return s.tree.Read(ctx, files, func(content io.Reader) error {
		file := files[0]
		files = files[1:]
		sum := sha256.New()
		sized := &io.LimitedReader{R: io.TeeReader(content, sum), N: file.Size}
		useErr := use(file, sized)
		isCutShort := errors.Is(useErr, io.EOF) || errors.Is(useErr, io.ErrUnexpectedEOF)
		if useErr != nil && !isCutShort {
			return useErr
		}
		// An archive may have bytes after its last entry.
		if _, err := io.Copy(io.Discard, sized); err != nil {
			return err
		}
		digested, hasDigest := s.digests[file.Name]
		if sized.N > 0 || hasDigest && digested != Digest(sum.Sum(nil)) {
			return ChangedError(file.Name)
		}
		return useErr
	})
}
