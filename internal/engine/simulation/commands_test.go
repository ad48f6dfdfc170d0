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

// newToken names a piece of work. A lasting one must stay once anybody has seen it.
func (c *caller) newToken(lasting bool) (token string) {
	c.calls++
	token = fmt.Sprintf("%s-%d", c.name, c.calls)
	c.locked(func() { c.lasting[token] = lasting })
	return token
}

// work returns a line that takes some time before and after it records and prints a token.
func (c *caller) work(token string) string {
	before, after := pause(c.random, 25*time.Second), pause(c.random, 45*time.Second)
	return fmt.Sprintf("sleep %f; echo %s >> /log; echo %s; sleep %f", before.Seconds(), token, token, after.Seconds())
}

// retries reports whether a client makes a call again, as the SDKs do while a daemon is away.
func (c *caller) retries(err error) bool {
	if api.CodeOf(err) != api.CodeUnavailable || c.t.Failed() {
		return false
	}
	time.Sleep(between(c.random, 100*time.Millisecond, time.Second))
	return true
}

// start starts a command under a key, and returns its id, or "" if it is refused.
func (c *caller) start(l *line, key string, req api.ExecRequest) string {
	for {
		var e api.Exec
		err := c.do(l, "starts "+key+": "+req.Command, func(ctx context.Context, o *engine.Org) (err error) {
			e, err = o.Execs.Start(ctx, l.id, req, key)
			return err
		})
		if err == nil {
			return e.ID
		}
		if !c.retries(err) {
			return ""
		}
	}
}

// follow waits for a command's end through restarts and sleeps. It returns nil if it cannot learn of that.
func (c *caller) follow(l *line, exec, token string) (final *api.Exec, printed string) {
	for after := uint64(0); ; {
		var frames []api.Frame
		err := c.do(l, "follows "+token, func(ctx context.Context, o *engine.Org) error {
			out, err := o.Streams.ExecOutput(ctx, l.id, exec)
			if err != nil {
				return err
			}
			defer out.Close()
			ctx, giveUp := context.WithCancelCause(ctx)
			defer giveUp(nil)
			out.Notice = func(text string) { // which is all that a command with open input gets
				if strings.Contains(text, "hibernated") {
					giveUp(api.Errorf(api.CodeBranchHibernated, "%s", text))
				}
			}
			final, err = out.Stream(ctx, after, true, func(more []api.Frame) error {
				c.locked(func() {
					if c.daemon != nil && c.daemon.Org == o {
						frames = append(frames, more...)
						c.see(l, strings.TrimSpace(string(more[0].Data)), span{more[0].Time, time.Now()})
					}
				})
				return ctx.Err()
			})
			return err
		})
		for _, f := range frames {
			after, printed = f.Seq, printed+string(f.Data)
		}
		switch {
		case err == nil:
			c.settled(l, token, final)
			return final, printed
		case api.CodeOf(err) == api.CodeBranchHibernated && c.resume(l) == nil:
		case !c.retries(err):
			return nil, printed
		}
	}
}

// settled takes what a caller was told of a command's end into the model.
func (c *caller) settled(l *line, token string, e *api.Exec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log("%s learns of %s: %s, rolled back: %t", c.name, token, e.State, e.RolledBack)
	switch {
	case e.State == api.ExecInterrupted && !l.hurt && !c.troubled && !l.released:
		c.fail("%s was interrupted, though nothing went wrong: %v", token, e.Error)
	case e.State == api.ExecInterrupted:
		l.cut[token] = time.Now()
	case e.RolledBack:
		l.undone[token] = time.Now()
	}
}

// finish follows a command that prints its token once it has recorded that.
func (c *caller) finish(l *line, exec, token string) *api.Exec {
	if exec == "" {
		return nil
	}
	e, printed := c.follow(l, exec, token)
	c.locked(func() {
		if printed != "" && printed != token+"\n" {
			c.fail("%s printed %q", token, printed)
		}
		// A command that was killed after a recovery may have printed what it has not done again.
		if e == nil || e.State != api.ExecDone || e.RolledBack || e.Signal != "" {
			return
		}
		if printed == "" {
			c.fail("%s ended without its output", token)
		}
		l.kept[token], c.commits[e.CommitID] = time.Now(), token
	})
	return e
}

func (c *caller) exec(l *line) {
	token := c.newToken(true)
	c.finish(l, c.start(l, token, api.ExecRequest{Command: c.work(token)}), token)
}

func (c *caller) execUndoable(l *line) {
	token := c.newToken(false)
	req := api.ExecRequest{Command: c.work(token), RollbackOnFailure: true}
	if c.random.IntN(2) == 0 {
		req.Command = fmt.Sprintf("echo %s >> /log; echo %s; sleep %f", token, token, pause(c.random, 3*time.Second).Seconds())
	}
	req.Command += "; false"
	e := c.finish(l, c.start(l, token, req), token)
	if e != nil && e.State == api.ExecDone && !e.RolledBack && e.Error == nil {
		c.locked(func() { c.fail("%s was neither rolled back nor told why", token) })
	}
}

func (c *caller) execWithTimeout(l *line) {
	token := c.newToken(true)
	end := []string{"; sleep 100000", "; stick"}[c.random.IntN(2)]
	req := api.ExecRequest{Command: c.work(token) + end, TimeoutMS: pause(c.random, 30*time.Second).Milliseconds()}
	if exec := c.start(l, token, req); exec != "" {
		if e, _ := c.follow(l, exec, token); e != nil && e.State == api.ExecDone && !e.TimedOut {
			c.locked(func() { c.fail("%s ended without its timeout", token) })
		}
	}
}

func (c *caller) execAndKill(l *line) {
	token := c.newToken(true)
	exec := c.start(l, token, api.ExecRequest{Command: c.work(token)})
	if exec != "" {
		time.Sleep(pause(c.random, 20*time.Second))
		_ = c.do(l, "kills "+token, func(ctx context.Context, o *engine.Org) error { return o.Execs.Signal(ctx, l.id, exec, "KILL") })
	}
	c.finish(l, exec, token)
}

// detach leaves a command, or a program in the background, that nobody waits for.
func (c *caller) detach(l *line) {
	token := c.newToken(true)
	command := c.work(token)
	if c.random.IntN(2) == 0 { // a rollback takes a background program back with the rest of the machine
		c.locked(func() { c.lasting[token] = false })
		command = "(" + strings.ReplaceAll(command, "; ", ", ") + ") &"
	}
	c.start(l, token, api.ExecRequest{Command: command})
}

// feed gives a command its token as input, and ends that input a while later.
func (c *caller) feed(l *line) {
	token := c.newToken(true)
	exec := c.start(l, token, api.ExecRequest{Command: "cat >> /log; echo " + token, Stdin: true, TimeoutMS: 200_000})
	if exec == "" {
		return
	}
	for _, step := range []func(context.Context, *engine.Org) error{
		func(ctx context.Context, o *engine.Org) error {
			return o.Execs.WriteInput(ctx, l.id, exec, 0, []byte(token+"\n"))
		},
		func(ctx context.Context, o *engine.Org) error { return o.Execs.CloseInput(ctx, l.id, exec) },
	} {
		time.Sleep(pause(c.random, 25*time.Second))
		err := c.do(l, "feeds "+token, step)
		for c.retries(err) {
			err = c.do(l, "feeds "+token, step)
		}
		if err != nil {
			break
		}
	}
	c.finish(l, exec, token)
}

// useShell types a line on a terminal, and closes the window without ending the shell.
func (c *caller) useShell(l *line) {
	token := c.newToken(true)
	exec := c.start(l, token, api.ExecRequest{Shell: true, Stdin: true, Terminal: &api.TerminalSize{Rows: 24, Cols: 80}})
	if exec == "" {
		return
	}
	text, open := fmt.Sprintf("echo %s >> /log; echo %s\n", token, token), pause(c.random, 20*time.Second)
	_ = c.do(l, "types "+token, func(ctx context.Context, o *engine.Org) error {
		if err := o.Execs.WriteInput(ctx, l.id, exec, 0, []byte(text)); err != nil {
			return err
		}
		out, err := o.Streams.ExecOutput(ctx, l.id, exec)
		if err != nil {
			return err
		}
		defer out.Close()
		window, closeWindow := context.WithTimeout(ctx, open)
		defer closeWindow()
		_, _ = out.Stream(window, 0, true, func([]api.Frame) error { return nil }) // it ends with the window
		return nil
	})
}

func (c *caller) race(l *line) {
	tokens := []string{c.newToken(false), c.newToken(false)}
	var req api.RaceRequest
	for _, token := range tokens {
		req.Commands = append(req.Commands, api.ExecRequest{Command: fmt.Sprintf("echo %s >> /log; sleep %f", token, pause(c.random, 10*time.Second).Seconds())})
	}
	var result api.Race
	err := c.do(l, "races "+strings.Join(tokens, " and "), func(ctx context.Context, o *engine.Org) (err error) {
		result, err = o.History.Race(ctx, l.id, req)
		return err
	})
	if api.CodeOf(err) == api.CodeUnavailable {
		return // the caller cannot know
	}
	c.locked(func() {
		for i, token := range tokens {
			if err == nil && result.Winner != nil && *result.Winner == i {
				l.kept[token], c.commits[result.Trials[i].Commit.ID] = time.Now(), token
			} else {
				l.undone[token] = time.Now()
			}
		}
	})
}

func (c *caller) dryRun(l *line) {
	token := c.newToken(false)
	c.locked(func() { l.undone[token] = time.Now() })
	_ = c.do(l, "tries "+token, func(ctx context.Context, o *engine.Org) error {
		_, err := o.History.Try(ctx, l.id, api.DryRunRequest{ExecRequest: api.ExecRequest{Command: "echo " + token + " >> /log"}})
		return err
	})
}
