package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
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
		if err := send(a.machine.Link(), e.ID); err != nil {
			return err
		}
		return a.noteInput(ctx, e.ID)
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

// WriteInput gives a command the input that starts at offset or, if that is negative, follows
// what it has. It wakes the branch, and waits for the command to read.
func (o *Org) WriteInput(ctx context.Context, ref, id string, offset int64, data []byte) error {
	a, err := o.living(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	e, err := a.running(ctx, id, takesInput)
	if err != nil {
		return err
	}
	if err := a.ask(ctx, branch.Resume, nil); err != nil {
		return err
	}
	offset = max(offset, guestlink.Append)
	for w := (waiter{actor: a}); ; {
		now := a.now()
		if now.machine != nil && now.machine.Err() == nil {
			n, err := now.machine.Link().Write(ctx, e.ID, offset, data)
			if err == nil {
				return a.confirmInput(ctx, now.machine, e.ID)
			}
			if !errors.Is(err, guestlink.ErrClosed) {
				return err
			}
			if offset == guestlink.Append {
				data = data[n:]
			}
		}
		again, err := w.attend(ctx, now, e)
		if err != nil {
			return err
		}
		select {
		case <-now.changed:
		case <-again:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := a.checkHere(); err != nil {
			return err
		}
		if _, err := a.running(ctx, e.ID, takesInput); err != nil {
			return err
		}
	}
}

// confirmInput is noteInput from outside an action. It asks the branch only if it has to.
func (a *actor) confirmInput(ctx context.Context, m VM, id string) error {
	if _, ahead := m.Link().UnnotedInput(id); !ahead {
		return nil
	}
	return a.ask(ctx, branch.Configure, &task{serve: func(ctx context.Context) error {
		if a.machine != m { // it was saved with the input, or its recovery has judged the command
			return nil
		}
		return a.noteInput(ctx, id)
	}})
}

// noteInput records that a command has input which its saved machine lacks, before the caller is
// told that the input has arrived. After a crash the command must not go on as if it had all.
func (a *actor) noteInput(ctx context.Context, id string) error {
	link := a.machine.Link()
	position, ahead := link.UnnotedInput(id)
	e, running := a.commands[id]
	if !ahead || !running {
		return nil
	}
	e.InputPosition = position
	if err := a.save(ctx, catalog.Update{Branch: a.row, Execs: []catalog.Exec{e}}); err != nil {
		return fmt.Errorf("the command has got the input or signal, but that could not be recorded: %w", err)
	}
	link.NoteInput(id, position)
	return nil
}
