package tree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/moby/patternmatcher"
)

// Query says which files a step takes from a tree.
type Query struct {
	// Paths may have wildcards. A path without any must exist.
	Paths []string
	// Exclude has patterns, relative to each folder that is taken.
	Exclude []string
	// Parents keeps the folders above each match, from the root or from a /./ in its path.
	Parents bool
	// Literal says that no character of a path is a wildcard.
	Literal bool
}

// Check fails if a pattern of the query is malformed.
func (q Query) Check() error {
	for _, pattern := range q.Paths {
		if _, err := path.Match(pattern, ""); err != nil && !q.Literal {
			return fmt.Errorf("the wildcards in %q are malformed: write [[] for a [", pattern)
		}
	}
	if _, err := patternmatcher.New(q.Exclude); err != nil {
		return fmt.Errorf("a pattern of --exclude is malformed: %w", err)
	}
	return nil
}

// Selection is the files that a Query matches.
type Selection struct {
	tree    Tree
	sources []source
	// digests has the regular files' digests by their paths, once Digest was called.
	digests map[string]Digest
}

// source is one match: a file, or a folder with all that is under it.
type source struct {
	// name is what a file is called if it is copied into a folder. It is not the end of top's path if
	// the match was a symlink.
	name  string
	top   File
	below []File
}

// MissingError says that a path of a Query does not exist.
type MissingError string

func (e MissingError) Error() string { return string(e) + " does not exist" }

// Select finds the files of a query.
func (v View) Select(ctx context.Context, q Query) (*Selection, error) {
	s := &Selection{tree: v.listings.tree}
	v.visits = new(int)
	find := v.findMatches
	if q.Parents {
		find = v.findWithParents
	}
	if q.Literal {
		find = v.findExactly
	}
	for _, pattern := range q.Paths {
		sources, err := find(ctx, pattern, q.Exclude)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, MissingError(pattern)
		}
		if err != nil {
			return nil, err
		}
		s.sources = append(s.sources, sources...)
	}
	return s, nil
}

func (v View) findExactly(ctx context.Context, name string, exclude ...[]string) ([]source, error) {
	top, err := v.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	found, isShown, err := v.take(ctx, top, exclude...)
	if err != nil || !isShown {
		return nil, err
	}
	found.name = path.Base(name)
	return []source{found}, nil
}

func (v View) findMatches(ctx context.Context, pattern string, exclude ...[]string) (sources []source, err error) {
	pattern = path.Join("/", pattern)
	matches, err := v.glob(ctx, pattern)
	if err != nil {
		return nil, err
	}
	for _, match := range matches {
		found, err := v.findExactly(ctx, match, exclude...)
		isDanglingMatch := errors.Is(err, fs.ErrNotExist) && hasWildcard(pattern)
		if err != nil && !isDanglingMatch {
			return nil, err
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

// take returns a file, or a folder with its content, less what any of the lists of patterns excludes.
func (v View) take(ctx context.Context, top File, exclude ...[]string) (found source, isShown bool, err error) {
	folder := top.Name
	if !top.IsFolder() {
		folder = path.Dir(top.Name)
	}
	for _, patterns := range exclude {
		if v, err = v.Excluding(folder, patterns); err != nil {
			return found, false, err
		}
	}
	found.top = top
	if !top.IsFolder() {
		isShown, err = v.shows(ctx, top)
		return found, isShown, err
	}
	found.below, err = v.walk(ctx, top.Name)
	return found, true, err
}

// glob returns the paths that a clean, absolute pattern matches. A path without wildcards need not exist.
func (v View) glob(ctx context.Context, pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	folderPattern, namePattern := path.Split(pattern)
	folders, err := v.glob(ctx, path.Clean(folderPattern))
	if err != nil {
		return nil, err
	}
	var matches []string
	for _, name := range folders {
		folder, err := v.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !folder.IsFolder() {
			continue
		}
		if err != nil {
			return nil, err
		}
		files, err := v.list(ctx, folder.Name)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			isMatch, err := path.Match(namePattern, path.Base(file.Name))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", namePattern, err)
			}
			if isMatch {
				matches = append(matches, path.Join(name, path.Base(file.Name)))
			}
		}
	}
	return matches, nil
}

// findWithParents takes the folder at which the kept path starts, with nothing in it but the matches.
func (v View) findWithParents(ctx context.Context, pattern string, exclude ...[]string) (sources []source, err error) {
	start, kept, hasStart := strings.Cut(pattern, "/./")
	if !hasStart {
		start, kept = "/", pattern
	}
	start = path.Join("/", start)
	if whole := path.Join(start, kept); !hasWildcard(whole) {
		if _, err := v.Stat(ctx, whole); err != nil {
			return nil, err
		}
	}
	onlyMatches := []string{"*", "!" + cmp.Or(path.Join("/", kept)[1:], "*")}
	return v.findMatches(ctx, start, append(exclude, onlyMatches)...)
}

// regularFiles returns the files that have content, in the order in which they are placed.
func (s source) regularFiles() (files []File) {
	if s.top.isRegular() {
		return []File{s.top}
	}
	for _, file := range s.below {
		if file.isRegular() {
			files = append(files, file)
		}
	}
	return files
}

// Digest identifies all of the selection that a copy keeps, but for the files' times. From then on, a
// Layer fails for a file whose content has changed since.
func (s *Selection) Digest(ctx context.Context) (Digest, error) {
	var files []File
	for _, source := range s.sources {
		files = append(files, source.regularFiles()...)
	}
	digests, err := s.tree.Digests(ctx, files)
	if err != nil {
		return Digest{}, err
	}
	s.digests = make(map[string]Digest, len(files))
	for i, file := range files {
		s.digests[file.Name] = digests[i]
	}

	sum := sha256.New()
	for _, source := range s.sources {
		s.describe(sum, source.name, source.top)
		firstNames := map[uint64]string{}
		for _, file := range source.below {
			s.describe(sum, source.relative(file), file)
			if first, isLinked := firstNames[file.LinkGroup]; isLinked {
				_, _ = fmt.Fprintf(sum, "hard link to %q\n", first)
			} else if file.LinkGroup != 0 {
				firstNames[file.LinkGroup] = source.relative(file)
			}
		}
	}
	return Digest(sum.Sum(nil)), nil
}

// describe writes one line about a file. fmt prints a map in the order of its keys.
func (s *Selection) describe(to io.Writer, name string, f File) {
	_, _ = fmt.Fprintf(to, "%q %c %o %d:%d %q %d,%d %q %x\n",
		name, f.Typeflag, f.Mode, f.Uid, f.Gid, f.Linkname, f.Devmajor, f.Devminor, f.PAXRecords, s.digests[f.Name])
}

// relative returns the path of a file from the source's top, with a slash before it.
func (s source) relative(file File) string {
	return strings.TrimPrefix(file.Name, strings.TrimSuffix(s.top.Name, "/"))
}

// PathWith returns the path of a file that has some content, or "" if there is none. It follows Digest.
func (s *Selection) PathWith(content []byte) string {
	wanted := Digest(sha256.Sum256(content))
	for name, digest := range s.digests {
		if digest == wanted {
			return name
		}
	}
	return ""
}

// Path returns where the first match is in its tree, without symlinks.
func (s *Selection) Path() string { return s.sources[0].top.Name }

// WriteArchive writes the first match as one stream: a file as it is, and a folder as a tar of its content.
func (s *Selection) WriteArchive(ctx context.Context, to io.Writer) error {
	if top := s.sources[0].top; top.isRegular() {
		return s.read(ctx, []File{top}, func(_ File, content io.Reader) error {
			_, err := io.Copy(to, content)
			return err
		})
	}
	return WriteLayer(to, Empty(), func(l *Layer) error { return l.Add(ctx, s, Placement{To: "/"}) })
}
