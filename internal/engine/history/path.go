package history

import (
	"path"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// maxSymlinks is how many symlinks one path may pass through, as in Linux.
const maxSymlinks = 40

func errTooManySymlinks(name string) error {
	return api.Errorf(api.CodeFileFailed, "%.200q has too many levels of symlinks", name).WithHint("Name the file itself.")
}

// lastSymlink says what to do with a symlink at the very end of a path.
type lastSymlink bool

const (
	keepLastSymlink   lastSymlink = false
	followLastSymlink lastSymlink = true
)

// locate resolves a user's path, and makes sure that the view has everything on tmpfs at the result.
func (v *view) locate(name string, last lastSymlink) (string, error) {
	// Each further survey may reveal a symlink on tmpfs that leads somewhere else.
	for range maxSymlinks {
		resolved, err := v.resolve(name, last)
		if err != nil {
			return "", err
		}
		if !v.lacksWithin(resolved) {
			return resolved, nil
		}
		if err := v.completeWithin(resolved); err != nil {
			return "", err
		}
	}
	return "", errTooManySymlinks(name)
}

// resolve makes a user's path clean and absolute, and follows the symlinks in it that the view
// knows. A symlink that has a slash after it is always followed.
func (v *view) resolve(name string, last lastSymlink) (string, error) {
	if err := validate.Path(name); err != nil {
		return "", err
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = v.Home + name[1:]
	} else if !path.IsAbs(name) {
		name = v.Cwd + "/" + name
	}

	resolved := "/"
	remaining := name
	followed := 0
	for remaining != "" {
		element, rest, hasSlash := strings.Cut(remaining, "/")
		remaining = rest
		next := path.Join(resolved, element)
		f, err := v.find(next)
		if err != nil {
			return "", err
		}
		isSymlink := f != nil && f.Target != ""
		if !isSymlink || (!hasSlash && last == keepLastSymlink) {
			resolved = next
			continue
		}
		if followed == maxSymlinks {
			return "", errTooManySymlinks(name)
		}
		followed++
		remaining = f.Target + "/" + remaining
		if path.IsAbs(f.Target) {
			resolved = "/"
		}
	}
	return resolved, nil
}
