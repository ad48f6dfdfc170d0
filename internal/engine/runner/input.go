package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file sends input and signals to running commands.

// Signal signals a running command.
func (x *Execs) Signal(ctx context.Context, ref, id, signal string) error {
	number, err := validate.Signal(signal)
	if err != nil {
		return err
	}
	anyExec := func(catalog.Exec) error { return nil }
	return x.control(ctx, ref, id, anyExec, func(link *guestlink.Session, id string) error { return link.Signal(ctx, id, number) })
}

// ResizeTerminal changes the size of a running command's terminal.
func (x *Execs) ResizeTerminal(ctx context.Context, ref, id string, size api.TerminalSize) error {
	return x.control(
		ctx,
		ref,
		id,
		checkHasTerminal,
		func(link *guestlink.Session, id string) error { return link.Resize(ctx, id, size) },
	)
}

// CloseInput ends a running command's standard input.
func (x *Execs) CloseInput(ctx context.Context, ref, id string) error {
	return x.control(ctx, ref, id, checkTakesInput, func(link *guestlink.Session, id string) error { return link.CloseInput(ctx, id) })
}

// control wakes a branch, and calls send with the whole id of a running command that passes check.
// send runs as an action, so it must not wait for the guest.
func (x *Execs) control(
	ctx context.Context,
	ref, id string,
	check func(catalog.Exec) error,
	send func(*guestlink.Session, string) error,
) error {
	a, err := x.runner.findLiving(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	e, err := a.findRunningExec(ctx, id, check)
	if err != nil {
		return err
	}
	return a.withMachine(ctx, func(context.Context) error {
		if err := send(a.machine.Link(), e.ID); err != nil {
			return err
		}
		return a.recordInput(ctx, e.ID)
	})
}

// findRunningExec is Record.FindExec for a command that must not have ended, and must pass check.
func (a *actor) findRunningExec(ctx context.Context, id string, check func(catalog.Exec) error) (catalog.Exec, error) {
	e, err := a.record.FindExec(ctx, id)
	switch {
	case err != nil:
		return e, err
	case e.State != api.ExecRunning:
		return e, guestlink.Ended(e.ID)
	}
	return e, check(e)
}

func checkHasTerminal(e catalog.Exec) error {
	if !e.Terminal {
		return fault.Invalid("exec %s has no terminal", e.ID).WithHint("Start the command with one.")
	}
	return nil
}

func checkTakesInput(e catalog.Exec) error {
	if !e.Stdin {
		return fault.Invalid("exec %s takes no input", e.ID).WithHint("Start the command with its standard input open.")
	}
	return nil
}

// AtEndOfInput is an offset for WriteInput that makes the data follow whatever was written before.
const AtEndOfInput = guestlink.Append

// WriteInput gives a command the input that starts at offset. With a negative offset, the data
// follows what the command has. It wakes the branch, and waits for the command to read.
func (x *Execs) WriteInput(ctx context.Context, ref, id string, offset int64, data []byte) error {
	a, err := x.runner.findLiving(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	e, err := a.findRunningExec(ctx, id, checkTakesInput)
	if err != nil {
		return err
	}
	if err := a.ask(ctx, branch.Resume, nil); err != nil {
		return err
	}
	offset = max(offset, guestlink.Append)
	w := waiter{actor: a}
	// The write is no action, since it may wait long. So the VM can end during it, and then the rest
	// goes to the branch's next VM.
	for {
		now := a.view()
		if m := now.machine; m != nil && m.Err() == nil {
			written, err := m.Link().Write(ctx, e.ID, offset, data)
			if err == nil {
				return a.confirmInput(ctx, m, e.ID)
			}
			if !errors.Is(err, guestlink.ErrClosed) {
				return err
			}
			if offset == guestlink.Append {
				data = data[written:]
			}
		}
		again, err := w.keepGoing(ctx, now, e)
		if err != nil {
			return err
		}
		select {
		case <-now.changed:
		case <-again:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := a.checkStillHere(); err != nil {
			return err
		}
		if _, err := a.findRunningExec(ctx, e.ID, checkTakesInput); err != nil {
			return err
		}
	}
}

// confirmInput is recordInput from outside an action. It makes a request only if there is something to record.
func (a *actor) confirmInput(ctx context.Context, m vmhost.VM, id string) error {
	if _, ahead := m.Link().UnnotedInput(id); !ahead {
		return nil
	}
	return a.exclusively(ctx, func(ctx context.Context) error {
		if a.machine != m {
			// Either the VM was saved with the input, or its recovery has judged the command.
			return nil
		}
		return a.recordInput(ctx, id)
	})
}

// recordInput records that a command has input which its saved machine lacks, before the caller is
// told that the input has arrived. After a crash, the command must not go on as if it had all of it.
func (a *actor) recordInput(ctx context.Context, id string) error {
	link := a.machine.Link()
	position, ahead := link.UnnotedInput(id)
	e, running := a.record.Command(id)
	if !ahead || !running {
		return nil
	}
	e.InputPosition = position
	if err := a.record.Write(ctx, catalog.Update{Branch: a.record.Row(), Execs: []catalog.Exec{e}}); err != nil {
		return fmt.Errorf("the command has got the input or signal, but that could not be recorded: %w", err)
	}
	link.NoteInput(id, position)
	return nil
}
