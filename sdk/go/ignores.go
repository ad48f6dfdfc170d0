package ramet

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/ramet-vm/ramet/api"
)

// outerIgnores returns the ignore files that git applies to a folder from outside it, the weakest
// first. A folder that is in no repository has none.
func outerIgnores(realPath string) ([]api.IgnoreFile, error) {
	type candidate struct{ file, pathToFolder string }
	var candidates []candidate
	dir, pathToFolder := realPath, ""
	for !hasRepository(dir) {
		if dir == filepath.Dir(dir) {
			return nil, nil
		}
		pathToFolder = path.Join(filepath.Base(dir), pathToFolder)
		dir = filepath.Dir(dir)
		candidates = append(candidates, candidate{filepath.Join(dir, ".gitignore"), pathToFolder})
	}
	candidates = append(candidates, candidate{filepath.Join(dir, ".git", "info", "exclude"), pathToFolder})

	var files []api.IgnoreFile
	for _, c := range slices.Backward(candidates) {
		info, err := os.Lstat(c.file)
		// In a worktree or a submodule, .git is a file. Git follows no symlink to a .gitignore.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !info.Mode().IsRegular() {
			continue
		}
		text, err := os.ReadFile(c.file)
		if err != nil {
			return nil, err
		}
		files = append(files, api.IgnoreFile{Path: c.pathToFolder, Text: string(text)})
	}
	return files, nil
}

func hasRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}
