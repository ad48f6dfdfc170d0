package foldersync

import (
	"path"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// rules are the ignore rules of one synced folder. Its methods take paths inside that folder.
type rules struct {
	matcher *gitignore.Matcher
	// base is the synced folder's path from the folder in which the outermost rules start.
	base string
}

// newRules starts with the rules from outside the folder, which checkOuterIgnores has accepted. They do
// not count if they ignore the folder itself, since whoever names such a folder wants what is in it.
func newRules(outer []api.IgnoreFile) rules {
	r := rules{matcher: gitignore.New("")}
	if len(outer) > 0 {
		r.base = outer[0].Path
	}
	for _, file := range outer {
		dir := strings.TrimSuffix(strings.TrimSuffix(r.base, file.Path), "/")
		r.matcher.AddPatterns([]byte(file.Text), dir)
	}
	if r.base != "" && r.matcher.MatchPath(r.base, true) {
		return newRules(nil)
	}
	return r
}

// checkOuterIgnores fails unless each file's path is the end of the path before it.
func checkOuterIgnores(outer []api.IgnoreFile) error {
	size := 0
	for i, file := range outer {
		if i > 0 && file.Path != "" && !strings.HasSuffix("/"+outer[i-1].Path, "/"+file.Path) {
			return fault.Invalid("in outer_ignores, %.200q is not the end of %.200q", file.Path, outer[i-1].Path).
				WithHint("List the files from the top of the repository down.")
		}
		size += len(file.Text)
	}
	if size > maxIgnoreBytes {
		return fault.Invalid("the ignore files outside the folder have more than 1 MiB").WithHint("Shorten them.")
	}
	return nil
}

// add adds the rules of the ignore file in a folder, which win over all that were added before.
func (r rules) add(dir string, saved []byte) {
	r.matcher.AddPatterns(textfile.Decode(saved), path.Join(r.base, dir))
}

func (r rules) match(name string, isFolder bool) bool {
	if r.base != "" {
		name = r.base + "/" + name
	}
	return r.matcher.MatchPath(name, isFolder)
}
