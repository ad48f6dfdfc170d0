package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/relay"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// visit is the use of a branch's machine from outside an action. It keeps the
// branch from counting as idle, but not from a sleep that someone asks for.
type visit struct {
	actor    *actor
	machine  VM
	image    catalog.Image
	protocol int // of its agent
}

// visit wakes a branch. The caller must leave.
func (o *Org) visit(ctx context.Context, ref string) (*visit, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := checkMayWake(ctx, a.phase()); err != nil {
		a.done()
		return nil, err
	}
	a.visitors.Add(1)
	v := &visit{actor: a}
	if err := a.ask(ctx, branch.Use, &task{serve: func(context.Context) error {
		v.machine, v.image, v.protocol = a.machine, a.row.Image, a.head.Fingerprint.Protocol
		return nil
	}}); err != nil {
		v.leave()
		return nil, err
	}
	return v, nil
}

// checkMayWake refuses a caller who would have to wake a branch in the given state, and may not.
func checkMayWake(ctx context.Context, state api.State) error {
	if state != api.StateRunning && CallerOf(ctx).Key.Access == api.AccessReadOnly {
		return api.Errorf(api.CodeForbidden, "the branch is %s, and a read-only key cannot wake it", state).WithHint("Resume it with a full key.")
	}
	return nil
}

func (v *visit) leave() {
	v.actor.touch()
	v.actor.visitors.Add(-1)
	v.actor.done()
}

// beginStep is for a visit that will end in a commit, before it changes anything.
func (v *visit) beginStep(ctx context.Context) error {
	return v.actor.ask(ctx, branch.Use, &task{serve: v.actor.checkpointBeforeStep})
}

// stayAwake resumes the branch whenever it is suspended, until stop, since a transfer would
// otherwise wait in silence. If the caller may not wake the branch, the returned context ends instead.
func (v *visit) stayAwake(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var waker sync.WaitGroup
	waker.Go(func() {
		for ctx.Err() == nil {
			now := v.actor.now()
			if now.row.State == api.StateSuspended && now.machine == v.machine {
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

func (v *visit) resume(ctx context.Context) error {
	if err := checkMayWake(ctx, api.StateSuspended); err != nil {
		return err
	}
	return v.actor.ask(ctx, branch.Resume, nil)
}

func (v *visit) commitFiles(ctx context.Context, message string, metadata map[string]string) (api.Commit, error) {
	return v.commit(ctx, catalog.Commit{Kind: api.KindFiles, CommitDetail: catalog.CommitDetail{Message: message, Metadata: metadata}}, extras{})
}

// commit records what the visit changed, unless that was lost with its machine.
func (v *visit) commit(ctx context.Context, c catalog.Commit, with extras) (api.Commit, error) {
	a := v.actor
	if err := finishUpload(ctx); err != nil {
		return api.Commit{}, err
	}
	var made catalog.Commit
	err := a.ask(context.WithoutCancel(ctx), branch.Use, &task{serve: func(action context.Context) error {
		if a.machine != v.machine {
			return api.Errorf(api.CodeInterrupted, "the machine slept or ended before the change was committed").WithHint("Look at the machine, and try again.")
		}
		err := a.commitWith(withReceipt(action, ctx), c, nil, with)
		made = a.head
		return err
	}})
	return a.commitView(made, nil), err
}

// ServeSFTP joins client to an SFTP server in the guest, and commits at the end.
// An empty user is the image's.
func (o *Org) ServeSFTP(ctx context.Context, ref, user string, client io.ReadWriter) error {
	v, err := o.visit(ctx, ref)
	if err != nil {
		return err
	}
	defer v.leave()
	if err := v.beginStep(ctx); err != nil {
		return err
	}
	stream, err := v.machine.Link().Open(ctx, guestproto.StreamOpen{Service: guestproto.ServiceSFTP, User: cmp.Or(user, v.image.User), WorkDir: v.image.WorkDir})
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	endWork := v.machine.Link().BeginWork()
	go func() { _ = relay.Copy(v.forward(stream, func() {}), client) }() // it ends with the client
	_, copyErr := io.Copy(client, stream)
	endWork()
	_, err = v.commitFiles(ctx, "sftp", nil)
	return cmp.Or(err, copyErr)
}

// Dial wakes a branch, and connects from inside it to a TCP port. An empty host
// is the guest itself. The connection fails when the branch sleeps.
func (o *Org) Dial(ctx context.Context, ref, host string, port int) (relay.Conn, error) {
	if err := checkPort(port); err != nil {
		return nil, err
	}
	v, err := o.visit(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer v.leave()
	open := guestproto.StreamOpen{Port: uint16(port)}
	if addr, err := netip.ParseAddr(host); err == nil {
		open.Address = addr.AsSlice()
	} else if host != "" && !strings.EqualFold(host, "localhost") {
		found, err := v.machine.Network().Lookup(ctx, host)
		if err != nil {
			return nil, api.Errorf(api.CodePortUnavailable, "%v", err).WithHint("Check the name, and `ramet network %s`.", ref)
		}
		open.Address = found[0].AsSlice()
	}
	stream, err := v.machine.Link().Open(ctx, open)
	if reason, ok := errors.AsType[guestproto.ClosedError](err); ok {
		err = api.Errorf(api.CodePortUnavailable, "cannot reach port %d in %s: %v", port, ref, reason).WithHint("Start the server first. It may listen on the guest's loopback.")
	}
	if err != nil {
		return nil, err
	}
	v.actor.addUser(1)
	return v.forward(stream, v.actor.done), nil
}

// forward returns a connection that calls done when it is closed.
func (v *visit) forward(stream *guestproto.Stream, done func()) *forwarded {
	return &forwarded{Stream: stream, actor: v.actor, link: v.machine.Link(), done: sync.OnceFunc(done)}
}

// forwarded is a connection that counts as use only while it carries bytes.
type forwarded struct {
	*guestproto.Stream
	actor *actor
	link  *guestlink.Session
	done  func()
}

func (f *forwarded) Read(p []byte) (int, error) {
	defer f.actor.touch()
	return f.Stream.Read(p)
}

func (f *forwarded) Write(p []byte) (int, error) {
	f.actor.touch()
	f.link.CountInput()
	if f.actor.phase() == api.StateSuspended {
		f.actor.tell(branch.Resume)
	}
	return f.Stream.Write(p)
}

func (f *forwarded) Close() error {
	defer f.done()
	return f.Stream.Close()
}
