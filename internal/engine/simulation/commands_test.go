package simulation

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// This file has the calls that run commands.

// newToken returns the token for a new piece of work. If lasting is true, no rollback may remove the
// token once anybody has seen it.
func (c *caller) newToken(lasting bool) (token string) {
	c.tokenCount++
	token = fmt.Sprintf("%s-%d", c.name, c.tokenCount)
	c.locked(func() { c.lasting[token] = lasting })
	return token
}

// workLine returns a shell line that sleeps, appends a token to /log, prints the token, and sleeps again.
func (c *caller) workLine(token string) string {
	before := randomDelay(c.random, 25*time.Second)
	after := randomDelay(c.random, 45*time.Second)
	return fmt.Sprintf("sleep %f; echo %s >> /log; echo %s; sleep %f", before.Seconds(), token, token, after.Seconds())
}

// waitToRetry reports whether a call that returned err should be made again, and if so waits a moment
// first. Like the SDKs, a caller retries while the daemon is unavailable.
func (c *caller) waitToRetry(err error) bool {
	if api.CodeOf(err) != api.CodeUnavailable || c.t.Failed() {
		return false
	}
	time.Sleep(between(c.random, 100*time.Millisecond, time.Second))
	return true
}

// start starts a command under an idempotency key, and returns its id, or "" if it is refused.
func (c *caller) start(b *branchModel, key string, req api.ExecRequest) string {
	for {
		var e api.Exec
		err := c.do(b, "starts "+key+": "+req.Command, func(ctx context.Context, o *engine.Org) (err error) {
			e, err = o.Execs.Start(ctx, b.id, req, key)
			return err
		})
		if err == nil {
			return e.ID
		}
		if !c.waitToRetry(err) {
			return ""
		}
	}
}

// follow waits for a command's end, and returns the exec and its output. It reconnects after a
// restart, and wakes a branch that was hibernated. final is nil if the end could not be learned.
func (c *caller) follow(b *branchModel, exec, token string) (final *api.Exec, printed string) {
	var after uint64
	for {
		var frames []api.Frame
		err := c.do(b, "follows "+token, func(ctx context.Context, o *engine.Org) error {
			out, err := o.Streams.ExecOutput(ctx, b.id, exec)
			if err != nil {
				return err
			}
			defer out.Close()
			ctx, giveUp := context.WithCancelCause(ctx)
			defer giveUp(nil)
			// If the command's input is open, a sleep does not end the stream, and only a notice tells of it.
			out.Notice = func(text string) {
				if strings.Contains(text, "hibernated") {
					giveUp(api.Errorf(api.CodeBranchHibernated, "%s", text))
				}
			}
			final, err = out.Stream(ctx, after, true, func(more []api.Frame) error {
				c.locked(func() {
					// Output from a daemon that has been taken down reaches nobody.
					if c.daemon != nil && c.daemon.Org == o {
						frames = append(frames, more...)
						c.noteSeen(b, strings.TrimSpace(string(more[0].Data)), span{more[0].Time, time.Now()})
					}
				})
				return ctx.Err()
			})
			return err
		})
		for _, f := range frames {
			after = f.Seq
			printed += string(f.Data)
		}
		if err == nil {
			c.noteEnd(b, token, final)
			return final, printed
		}
		if api.CodeOf(err) == api.CodeBranchHibernated {
			if resumeErr := c.resume(b); resumeErr == nil {
				continue
			}
		}
		if !c.waitToRetry(err) {
			return nil, printed
		}
	}
}

// noteEnd records in the model that a command was interrupted or rolled back.
func (c *caller) noteEnd(b *branchModel, token string, e *api.Exec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log("%s learns of %s: %s, rolled back: %t", c.name, token, e.State, e.RolledBack)
	switch {
	case e.State == api.ExecInterrupted && !b.faulted && !c.allFaulted && !b.released:
		c.fail("%s was interrupted, though nothing went wrong: %v", token, e.Error)
	case e.State == api.ExecInterrupted:
		b.interrupted[token] = time.Now()
	case e.RolledBack:
		b.undone[token] = time.Now()
	}
}

// finish follows a command that appends its token to /log and then prints it. It checks the output,
// and records the work as kept if the command ran to its end. exec is "" if the start was refused.
func (c *caller) finish(b *branchModel, exec, token string) *api.Exec {
	if exec == "" {
		return nil
	}
	e, printed := c.follow(b, exec, token)
	c.locked(func() {
		if printed != "" && printed != token+"\n" {
			c.fail("%s printed %q", token, printed)
		}
		// A killed command proves nothing: a recovery may have undone work that it had already printed,
		// and the signal may have come before it did that work again.
		if e == nil || e.State != api.ExecDone || e.RolledBack || e.Signal != "" {
			return
		}
		if printed == "" {
			c.fail("%s ended without its output", token)
		}
		b.kept[token] = time.Now()
		c.commits[e.CommitID] = token
	})
	return e
}

func (c *caller) exec(b *branchModel) {
	token := c.newToken(true)
	c.finish(b, c.start(b, token, api.ExecRequest{Command: c.workLine(token)}), token)
}

// execUndoable runs a command that fails, and asks for it to be rolled back.
func (c *caller) execUndoable(b *branchModel) {
	token := c.newToken(false)
	req := api.ExecRequest{Command: c.workLine(token), RollbackOnFailure: true}
	if c.random.IntN(2) == 0 {
		delay := randomDelay(c.random, 3*time.Second)
		req.Command = fmt.Sprintf("echo %s >> /log; echo %s; sleep %f", token, token, delay.Seconds())
	}
	req.Command += "; false"
	e := c.finish(b, c.start(b, token, req), token)
	if e != nil && e.State == api.ExecDone && !e.RolledBack && e.Error == nil {
		c.locked(func() { c.fail("%s was neither rolled back nor told why", token) })
	}
}

// execWithTimeout runs a command that only its timeout can end.
func (c *caller) execWithTimeout(b *branchModel) {
	token := c.newToken(true)
	end := []string{"; sleep 100000", "; stick"}[c.random.IntN(2)]
	req := api.ExecRequest{
		Command:   c.workLine(token) + end,
		TimeoutMS: randomDelay(c.random, 30*time.Second).Milliseconds(),
	}
	exec := c.start(b, token, req)
	if exec == "" {
		return
	}
	e, _ := c.follow(b, exec, token)
	if e != nil && e.State == api.ExecDone && !e.TimedOut {
		c.locked(func() { c.fail("%s ended without its timeout", token) })
	}
}

func (c *caller) execAndKill(b *branchModel) {
	token := c.newToken(true)
	exec := c.start(b, token, api.ExecRequest{Command: c.workLine(token)})
	if exec != "" {
		time.Sleep(randomDelay(c.random, 20*time.Second))
		_ = c.do(b, "kills "+token, func(ctx context.Context, o *engine.Org) error {
			return o.Execs.Signal(ctx, b.id, exec, "KILL")
		})
	}
	c.finish(b, exec, token)
}

// detach leaves a command, or a program in the background, that nobody waits for.
func (c *caller) detach(b *branchModel) {
	token := c.newToken(true)
	command := c.workLine(token)
	if c.random.IntN(2) == 0 {
		// Another command's rollback undoes a background program's work with the rest of the machine.
		c.locked(func() { c.lasting[token] = false })
		command = "(" + strings.ReplaceAll(command, "; ", ", ") + ") &"
	}
	c.start(b, token, api.ExecRequest{Command: command})
}

// feed gives a command its token as input, and ends that input a while later.
func (c *caller) feed(b *branchModel) {
	token := c.newToken(true)
	exec := c.start(b, token, api.ExecRequest{Command: "cat >> /log; echo " + token, Stdin: true, TimeoutMS: 200_000})
	if exec == "" {
		return
	}
	for _, step := range []func(context.Context, *engine.Org) error{
		func(ctx context.Context, o *engine.Org) error {
			return o.Execs.WriteInput(ctx, b.id, exec, 0, []byte(token+"\n"))
		},
		func(ctx context.Context, o *engine.Org) error { return o.Execs.CloseInput(ctx, b.id, exec) },
	} {
		time.Sleep(randomDelay(c.random, 25*time.Second))
		err := c.do(b, "feeds "+token, step)
		for c.waitToRetry(err) {
			err = c.do(b, "feeds "+token, step)
		}
		if err != nil {
			break
		}
	}
	c.finish(b, exec, token)
}

// useShell types a line on a terminal, and closes the window without ending the shell.
func (c *caller) useShell(b *branchModel) {
	token := c.newToken(true)
	exec := c.start(b, token, api.ExecRequest{Shell: true, Stdin: true, Terminal: &api.TerminalSize{Rows: 24, Cols: 80}})
	if exec == "" {
		return
	}
	text := fmt.Sprintf("echo %s >> /log; echo %s\n", token, token)
	openFor := randomDelay(c.random, 20*time.Second)
	_ = c.do(b, "types "+token, func(ctx context.Context, o *engine.Org) error {
		if err := o.Execs.WriteInput(ctx, b.id, exec, 0, []byte(text)); err != nil {
			return err
		}
		out, err := o.Streams.ExecOutput(ctx, b.id, exec)
		if err != nil {
			return err
		}
		defer out.Close()
		window, closeWindow := context.WithTimeout(ctx, openFor)
		defer closeWindow()
		// The stream is expected to fail when the window closes.
		_, _ = out.Stream(window, 0, true, func([]api.Frame) error { return nil })
		return nil
	})
}

func (c *caller) race(b *branchModel) {
	tokens := []string{c.newToken(false), c.newToken(false)}
	var req api.RaceRequest
	for _, token := range tokens {
		command := fmt.Sprintf("echo %s >> /log; sleep %f", token, randomDelay(c.random, 10*time.Second).Seconds())
		req.Commands = append(req.Commands, api.ExecRequest{Command: command})
	}
	var result api.Race
	err := c.do(b, "races "+strings.Join(tokens, " and "), func(ctx context.Context, o *engine.Org) (err error) {
		result, err = o.History.Race(ctx, b.id, req)
		return err
	})
	if api.CodeOf(err) == api.CodeUnavailable {
		// The caller cannot know whether either command won, so the model learns nothing.
		return
	}
	c.locked(func() {
		for i, token := range tokens {
			if err == nil && result.Winner != nil && *result.Winner == i {
				b.kept[token] = time.Now()
				c.commits[result.Trials[i].Commit.ID] = token
			} else {
				b.undone[token] = time.Now()
			}
		}
	})
}

func (c *caller) dryRun(b *branchModel) {
	token := c.newToken(false)
	c.locked(func() { b.undone[token] = time.Now() })
	_ = c.do(b, "tries "+token, func(ctx context.Context, o *engine.Org) error {
		req := api.ExecRequest{Command: "echo " + token + " >> /log"}
		_, err := o.History.Try(ctx, b.id, api.DryRunRequest{ExecRequest: req})
		return err
	})
}
