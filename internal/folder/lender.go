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
	// Path is the folder. It is opened anew for each request, so it may be replaced while it is lent.
	Path string
	// Writable allows the operations that make a change.
	Writable bool
	// Owner gets all that is made. If it is nil, the process's user does.
	Owner *Owner

	// staged is nil unless a file is being received.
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

// Close removes a file that was staged and never written.
func (l *Lender) Close() { l.dropStaged() }

func (l *Lender) do(req Request, send func(Answer) error) (answer Answer, err error) {
	switch req.Op {
	case OpList:
		answer.Entries, err = l.list(req.Path)
	case OpSummarize:
		answer.Digest = l.summarize(req.Paths)
	case OpDigest:
		err = l.inParent(req.Path, func(parent *os.Root, name string) (err error) {
			answer.Digest, err = l.digest(parent, name)
			return err
		})
	case OpRead:
		err = l.inParent(req.Path, func(parent *os.Root, name string) (err error) {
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

// open opens the folder that the names lead to. The caller must close it.
func (l *Lender) open(names []string) (*os.Root, error) {
	root, err := os.OpenRoot(l.Path)
	for _, name := range names {
		if err != nil {
			break
		}
		above := root
		root, err = openSubfolder(above, name)
		_ = above.Close()
	}
	return root, err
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

// openParent opens the folder that holds a path, and returns the path's last name. The caller must
// close the folder.
func (l *Lender) openParent(path string) (parent *os.Root, name string, err error) {
	names, err := split(path)
	if err != nil {
		return nil, "", err
	}
	if len(names) == 0 {
		return nil, "", syscall.EISDIR
	}
	last := len(names) - 1
	parent, err = l.open(names[:last])
	return parent, names[last], err
}

func (l *Lender) inParent(path string, use func(parent *os.Root, name string) error) error {
	parent, name, err := l.openParent(path)
	if err != nil {
		return err
	}
	defer parent.Close()
	return use(parent, name)
}
