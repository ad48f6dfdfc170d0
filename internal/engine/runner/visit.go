package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/relay"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Visit is the use of a branch's machine from outside an action, as for a transfer of files. It keeps
// the branch from counting as idle, but not from a sleep that someone asks for.
type Visit struct {
	// Machine is the VM that the branch had when the visit began.
	Machine vmhost.VM
	// Image has the user and the folder that the branch's commands have by default.
	Image catalog.Image
	// Attachments are the volumes that the machine had when the visit began.
	Attachments []catalog.Attachment

	actor *actor
}

// Visit wakes a branch. The caller must call Leave.
func (r *Runner) Visit(ctx context.Context, ref string) (*Visit, error) {
	a, err := r.findLiving(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := checkMayWake(ctx, a.phase()); err != nil {
		a.done()
		return nil, err
	}
	a.presence.visitors.Add(1)
	v := &Visit{actor: a}
	err = a.withMachine(ctx, func(context.Context) error {
		v.Machine = a.machine
		v.Image = a.record.Row().Image
		v.Attachments = a.machine.Attachments()
		return nil
	})
	if err != nil {
		v.Leave()
		return nil, err
	}
	return v, nil
}

// checkMayWake refuses a caller who would have to wake a branch in the given state, and may not.
func checkMayWake(ctx context.Context, state api.State) error {
	if state != api.StateRunning && caller.IsReadOnly(ctx) {
		return api.Errorf(api.CodeForbidden, "the branch is %s, and a read-only key cannot wake it", state).
			WithHint("Resume it with a full key.")
	}
	return nil
}

// Leave ends the visit.
func (v *Visit) Leave() {
	v.actor.presence.touch()
	v.actor.presence.visitors.Add(-1)
	v.actor.done()
}

// BeginStep must be called by a visit that will end in a commit, before it changes anything.
func (v *Visit) BeginStep(ctx context.Context) error {
	return v.actor.withMachine(ctx, v.actor.committer.checkpointBeforeStep)
}

// CheckAttachments fails unless the visit's machine still runs, with the volumes that it began with.
func (v *Visit) CheckAttachments(ctx context.Context) error {
	isSameCopy := func(a, b catalog.Attachment) bool { return a.ID == b.ID }
	return v.actor.exclusively(ctx, func(context.Context) error {
		if v.actor.machine != v.Machine || !slices.EqualFunc(v.Machine.Attachments(), v.Attachments, isSameCopy) {
			return api.Errorf(api.CodeInterrupted, "the machine slept, ended or changed its volumes meanwhile").WithHint("Try again.")
		}
		return nil
	})
}

// Commit records what the visit changed, unless that was lost with its machine. The caller has set in
// c what the commit is for. screenshot may be nil.
func (v *Visit) Commit(ctx context.Context, c catalog.Commit, screenshot []byte) (api.Commit, error) {
	a := v.actor
	if err := idempotency.FinishUpload(ctx); err != nil {
		return api.Commit{}, err
	}
	var made catalog.Commit
	err := a.withMachine(context.WithoutCancel(ctx), func(action context.Context) error {
		if a.machine != v.Machine {
			return api.Errorf(api.CodeInterrupted, "the machine slept or ended before the change was committed").
				WithHint("Look at the machine, and try again.")
		}
		err := a.committer.commit(idempotency.WithCall(action, ctx), c, commitOptions{screenshot: screenshot})
		made = a.record.Head()
		return err
	})
	return a.repo.CommitView(made), err
}

// StayAwake resumes the branch whenever it is suspended, until stop is called, since a transfer would
// otherwise wait in silence. If the caller may not wake the branch, the returned context ends instead.
func (v *Visit) StayAwake(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var waker sync.WaitGroup
	waker.Go(func() {
		for ctx.Err() == nil {
			now := v.actor.view()
			if now.row.State == api.StateSuspended && now.machine == v.Machine {
				if err := v.resume(ctx); err != nil {
					cancel(err)
				}
			}
			select {
			case <-now.changed:
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		waker.Wait()
	}
}

func (v *Visit) resume(ctx context.Context) error {
	if err := checkMayWake(ctx, api.StateSuspended); err != nil {
		return err
	}
	return v.actor.ask(ctx, branch.Resume, nil)
}

// Open opens a stream into the guest, which may outlast the visit. The stream counts as use of the
// branch only while it carries bytes, and fails when the branch sleeps. The caller must close it.
func (v *Visit) Open(ctx context.Context, open guestproto.StreamOpen) (relay.Conn, error) {
	link := v.Machine.Link()
	stream, err := link.Open(ctx, open)
	if err != nil {
		return nil, err
	}
	return newGuestStream(v.actor, link, stream), nil
}

func newGuestStream(a *actor, link *guestlink.Session, stream *guestproto.Stream) *guestStream {
	a.retain()
	return &guestStream{Stream: stream, actor: a, link: link, done: sync.OnceFunc(a.done)}
}

type guestStream struct {
	*guestproto.Stream
	actor *actor
	link  *guestlink.Session
	done  func()
}

func (s *guestStream) Read(p []byte) (int, error) {
	defer s.actor.presence.touch()
	return s.Stream.Read(p)
}

func (s *guestStream) Write(p []byte) (int, error) {
	s.actor.presence.touch()
	s.link.CountInput()
	if s.actor.phase() == api.StateSuspended {
		s.actor.tell(branch.Resume)
	}
	return s.Stream.Write(p)
}

func (s *guestStream) Close() error {
	defer s.done()
	return s.Stream.Close()
}
