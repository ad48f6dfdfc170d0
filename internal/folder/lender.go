package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// Lender answers requests about one folder, one at a time. Whatever they ask, it does not leave the
// folder, and follows no symlink in it. Set the exported fields before the first request.
type Lender struct {
	// Path is the folder. It is opened anew for each listing, so it may be replaced while it is lent.
	Path string
	// Writable allows the operations that make a change.
	Writable bool
	// Owner gets all that is made. If it is nil, the process's user does.
	Owner *Owner

	// current is the folder of the last request, or nil.
	current *openFolder
	// staged is nil unless a file is being received in the current folder.
	staged *stagedFile
	// buffer is for reading files.
	buffer []byte
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Serve carries out a request, and passes its answers to send, which must not keep a Piece's data.
// A request that fails is answered with a Failure, so Serve itself fails only if send does.
func (l *Lender) Serve(req Request, send func(Answer) error) error {
	if req.Op == OpPiece {
		l.addPiece(req.Piece)
		return nil
	}
	answer, err := l.do(req, send)
	if err != nil {
		answer = failure(err)
	}
	return send(answer)
}

// Close ends the loan, and removes a file that was staged and never written.
func (l *Lender) Close() { l.leave() }

func (l *Lender) do(req Request, send func(Answer) error) (answer Answer, err error) {
	switch req.Op {
	case OpList:
		answer.Entries, err = l.list(req.Path)
	case OpSummarize:
		answer.Digest = l.summarize(req.Paths)
	case OpDigest:
		err = l.inParent(req.Path, func(parent *openFolder, name string) (err error) {
			answer.Digest, err = l.digest(parent, name)
			return err
		})
	case OpRead:
		err = l.inParent(req.Path, func(parent *openFolder, name string) (err error) {
			answer.Size, err = l.read(parent, name, func(p Piece) error { return send(Answer{Piece: p}) })
			return err
		})
	default:
		return l.change(req)
	}
	return answer, err
}

// errChanged is the failure of a change whose condition does not hold.
var errChanged = errors.New("it changed meanwhile")

func failure(err error) Answer {
	answer := Answer{Failure: err.Error()}
	// The daemon knows the path, and the name of a temporary file would only confuse.
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		answer.Failure = errno.Error()
	}
	switch {
	case errors.Is(err, errChanged), errors.Is(err, fs.ErrExist):
		// ErrExist also stands for a folder that is not empty.
		answer.Reason = Changed
	case errors.Is(err, fs.ErrNotExist):
		answer.Reason = Missing
	}
	return answer
}

// IsName reports whether a folder can have an entry of this name.
func IsName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// split returns the names in a path.
func split(path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	names := strings.Split(path, "/")
	for _, name := range names {
		if !IsName(name) {
			return nil, fmt.Errorf("%q is not a path inside the folder", path)
		}
	}
	return names, nil
}

// openFolder is a folder inside the lent one, or that itself.
type openFolder struct {
	*os.Root
	path string
	// file is the same folder, for the calls that os.Root lacks.
	file *os.File
}

// enter makes the folder at a path the current one. A folder that is current already is not opened
// again, which saves a guest most of the system calls for each small file.
func (l *Lender) enter(path string) (*openFolder, error) {
	if l.current != nil && l.current.path == path {
		return l.current, nil
	}
	l.leave()
	names, err := split(path)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(l.Path)
	for i := 0; err == nil && i < len(names); i++ {
		above := root
		root, err = openSubfolder(above, names[i])
		_ = above.Close()
	}
	if err != nil {
		return nil, err
	}
	file, err := root.Open(".")
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	l.current = &openFolder{Root: root, path: path, file: file}
	return l.current, nil
}

// leave closes the current folder, and drops the file that is staged in it.
func (l *Lender) leave() {
	l.dropStaged()
	if l.current != nil {
		// Closing a folder loses nothing, even if it fails.
		_ = l.current.file.Close()
		_ = l.current.Close()
		l.current = nil
	}
}

// openSubfolder refuses even a symlink that stays inside, which os.Root would follow. Where case is
// ignored, a link A to .git would otherwise open that folder to a write to a/config.
func openSubfolder(parent *os.Root, name string) (*os.Root, error) {
	info, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, syscall.ENOTDIR
	}
	return parent.OpenRoot(name)
}

// inParent calls use with the folder that holds a path, and the path's last name.
func (l *Lender) inParent(path string, use func(parent *openFolder, name string) error) error {
	names, err := split(path)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return syscall.EISDIR
	}
	last := len(names) - 1
	parent, err := l.enter(strings.Join(names[:last], "/"))
	if err != nil {
		return err
	}
	return use(parent, names[last])
}
