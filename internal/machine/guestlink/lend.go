package guestlink

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Loan is a job in which the agent lends a folder. One goroutine may send while another receives. It
// counts as no work, so a caller that changes the folder must call BeginWork.
type Loan struct {
	job      *guestproto.Job
	stream   *guestproto.Stream
	answered func()
	// path has a string once the agent has sent it.
	path atomic.Value
}

// Borrow starts a job with OpLend or OpLendRecord. ctx bounds only the start, and the caller must close
// the loan.
func (s *Session) Borrow(ctx context.Context, job Job) (*Loan, error) {
	if s.protocol < guestproto.LendVersion {
		return nil, api.Errorf(api.CodeIncompatibleCommit, "the machine's agent is from a release that cannot sync").
			WithHint("`ramet fork --cold` boots the same disk with the present agent. `ramet cp` works with any.")
	}
	stream, err := s.Open(ctx, guestproto.StreamOpen{Service: guestproto.ServiceJobs, User: job.User, WorkDir: job.WorkDir})
	if err != nil {
		return nil, jobError(ctx, err)
	}
	loan := &Loan{job: guestproto.NewJob(stream), stream: stream, answered: s.expectAnswer()}
	if err := loan.job.Send(&job.Request); err != nil {
		loan.Close()
		return nil, jobError(ctx, err)
	}
	return loan, nil
}

// Send sends a request. If more is set, the request may wait in a buffer for the next.
func (l *Loan) Send(req folder.Request, more bool) error {
	err := l.job.Send((*guestproto.FolderRequest)(&req))
	if err == nil && !more {
		err = l.job.Flush()
	}
	return jobError(context.Background(), err)
}

// Receive returns the next answer.
func (l *Loan) Receive() (folder.Answer, error) {
	answer, err := l.receive()
	return answer, jobError(context.Background(), err)
}

// Path returns the absolute path, without symlinks, of the folder of OpLend. It is known from the first
// answer on.
func (l *Loan) Path() string {
	path, _ := l.path.Load().(string)
	return path
}

// maxListingBytes bounds the memory that the entries of one answer take.
const maxListingBytes = 64 << 20

func (l *Loan) receive() (folder.Answer, error) {
	var entries []folder.Entry
	for size := 0; size <= maxListingBytes; {
		m, err := guestproto.Next[guestproto.Message](l.job)
		if err != nil {
			return folder.Answer{}, err
		}
		switch m := m.(type) {
		case *guestproto.Entry:
			l.path.Store(m.Path)
			size += len(m.Path) + 1
		case *guestproto.FolderEntry:
			entries = append(entries, folder.Entry(*m))
			size += folder.Entry(*m).Bytes()
		case *guestproto.FolderAnswer:
			if len(m.Piece.Data) > folder.MaxPiece {
				return folder.Answer{}, fmt.Errorf("%w: a piece of %d bytes", guestproto.ErrViolation, len(m.Piece.Data))
			}
			m.Entries = entries
			m.Piece.Data = slices.Clone(m.Piece.Data)
			m.Failure = sanitize(m.Failure)
			return folder.Answer(*m), nil
		default:
			return folder.Answer{}, fmt.Errorf("%w: %T in a loan", guestproto.ErrViolation, m)
		}
	}
	return folder.Answer{}, api.Errorf(api.CodeFileFailed, "a folder has more than %d names", len(entries)).
		WithHint("Ignore that folder.")
}

// Close ends the job, and makes Send and Receive return.
func (l *Loan) Close() {
	// This fails only if the stream has already ended.
	_ = l.stream.Close()
	l.answered()
}
