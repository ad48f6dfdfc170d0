package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestlink"
)

// running returns a command that has not ended. check may refuse it.
func (a *actor) running(ctx context.Context, id string, check func(catalog.Exec) error) (catalog.Exec, error) {
	e, err := a.findExec(ctx, id)
	switch {
	case err != nil:
		return e, err
	case e.State != api.ExecRunning:
		return e, guestlink.Ended(e.ID)
	}
	return e, check(e)
}

// control wakes a branch, and calls send with a running command's id. No sleep
// can come between the two, so send must not wait.
func (o *Org) control(ctx context.Context, ref, id string, check func(catalog.Exec) error, send func(link *guestlink.Session, id string) error) error {
	a, err := o.living(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	e, err := a.running(ctx, id, check)
	if err != nil {
		return err
	}
	return a.ask(ctx, branch.Use, &task{serve: func(context.Context) error {
		a.fed.Add(1)
		return send(a.machine.Link(), e.ID)
	}})
}

// Signal signals a running command.
func (o *Org) Signal(ctx context.Context, ref, id, signal string) error {
	number, err := parseSignal(signal)
	if err != nil {
		return err
	}
	return o.control(ctx, ref, id, func(catalog.Exec) error { return nil }, func(link *guestlink.Session, id string) error {
		return link.Signal(ctx, id, number)
	})
}

// ResizeTerminal changes the size of a running command's terminal.
func (o *Org) ResizeTerminal(ctx context.Context, ref, id string, size api.TerminalSize) error {
	return o.control(ctx, ref, id, hasTerminal, func(link *guestlink.Session, id string) error { return link.Resize(ctx, id, size) })
}

// CloseInput ends a running command's standard input.
func (o *Org) CloseInput(ctx context.Context, ref, id string) error {
	return o.control(ctx, ref, id, takesInput, func(link *guestlink.Session, id string) error { return link.CloseInput(ctx, id) })
}

func hasTerminal(e catalog.Exec) error {
	if !e.Terminal {
		return invalid("exec %s has no terminal", e.ID).WithHint("Start the command with one.")
	}
	return nil
}

func takesInput(e catalog.Exec) error {
	if !e.Stdin {
		return invalid("exec %s takes no input", e.ID).WithHint("Start the command with its standard input open.")
	}
	return nil
}

// WriteInput gives a command the input that starts at offset or, if that is
// negative, follows what it has. It wakes the branch, and waits for the command
// to read. If the branch is put to sleep meanwhile, it waits for the next wake.
func (o *Org) WriteInput(ctx context.Context, ref, id string, offset int64, data []byte) error {
	a, err := o.living(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	if _, err = a.running(ctx, id, takesInput); err == nil {
		err = a.ask(ctx, branch.Resume, nil)
	}
	for offset = max(offset, guestlink.Append); err == nil; {
		now := a.now()
		e, err := a.running(ctx, id, takesInput)
		if err = cmp.Or(err, a.checkHere()); err != nil {
			return err
		}
		if now.machine != nil {
			a.fed.Add(1)
			n, err := now.machine.Link().Write(ctx, e.ID, offset, data)
			if a.fed.Add(1); !errors.Is(err, guestlink.ErrClosed) {
				return err
			}
			if offset == guestlink.Append {
				data = data[n:]
			}
		}
		select {
		case <-now.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}
