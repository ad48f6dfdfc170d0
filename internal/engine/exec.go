package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func execView(e catalog.Exec) api.Exec {
	return api.Exec{
		ID: e.ID, Branch: e.Branch, State: e.State, Invocation: e.Invocation, Outcome: e.Outcome,
		Stdin: e.Stdin, Terminal: e.Terminal, CommitID: e.CommitID, RolledBack: e.RolledBack, Error: e.Error, Refused: e.Refused, StartedAt: e.StartedAt, EndedAt: e.EndedAt,
	}
}

// execOf returns the row of a running command.
func execOf(branch string, c guestlink.Command) catalog.Exec {
	return catalog.Exec{
		Branch: branch, ID: c.ID, State: api.ExecRunning, StartedAt: c.StartedAt,
		ExecDetail: catalog.ExecDetail{Invocation: c.Invocation, Stdin: c.Stdin, Terminal: c.Terminal, AfterSeq: c.AfterSeq},
	}
}

// readExecs returns the rows that read gives, with what could not be saved.
func (a *actor) readExecs(read func() ([]catalog.Exec, error)) ([]catalog.Exec, error) {
	unsaved := a.now().unsavedExecs // first, or a save in between would hide both
	execs, err := read()
	for i, e := range execs {
		if later, ok := unsaved[e.ID]; ok {
			execs[i] = later
		}
	}
	return execs, err
}

func (a *actor) execs(ctx context.Context, onlyRunning bool) ([]catalog.Exec, error) {
	execs, err := a.readExecs(func() ([]catalog.Exec, error) { return a.catalog.Execs(ctx, a.id, onlyRunning) })
	return slices.DeleteFunc(execs, func(e catalog.Exec) bool { return onlyRunning && e.State != api.ExecRunning }), err
}

// findExec takes an id or a unique prefix.
func (a *actor) findExec(ctx context.Context, id string) (e catalog.Exec, err error) {
	id = strings.TrimSpace(id)
	matches, err := a.readExecs(func() ([]catalog.Exec, error) { return a.catalog.ExecsByPrefix(ctx, a.id, id) })
	if err == nil {
		e, err = unique(id, func(e catalog.Exec) string { return e.ID }, matches)
	}
	return e, orMissing(err, api.Errorf(api.CodeNotFound, "branch %s has no exec %.200q", a.id, id).
		WithHint("`ramet ps %s --all` lists them.", a.id))
}

// Exec describes one exec.
func (o *Org) Exec(ctx context.Context, ref, id string) (api.Exec, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return api.Exec{}, err
	}
	defer a.done()
	e, err := a.findExec(ctx, id)
	return execView(e), err
}

// Execs lists a branch's execs: those in a state, or all if it is empty.
func (o *Org) Execs(ctx context.Context, ref string, state api.ExecState) ([]api.Exec, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer a.done()
	execs, err := a.execs(ctx, state == api.ExecRunning)
	views := []api.Exec{}
	for _, e := range execs {
		if state == "" || e.State == state {
			views = append(views, execView(e))
		}
	}
	return views, err
}

// StartExec starts a command, which from then on does not depend on the caller.
// A key that was used on the branch before returns that exec, and runs nothing.
func (o *Org) StartExec(ctx context.Context, ref string, req api.ExecRequest, key string) (api.Exec, error) {
	e, err := o.startExec(ctx, ref, starter{req: req, key: key})
	return execView(e), err
}

func (o *Org) startExec(ctx context.Context, ref string, s starter) (exec catalog.Exec, err error) {
	if err := checkExec(s.req, s.key); err != nil {
		return exec, err
	}
	a, err := o.living(ctx, ref)
	if err != nil {
		return exec, err
	}
	defer a.done()
	s.actor = a
	if err := s.findEarlier(ctx); err != nil || s.exec.ID != "" && s.exec.State != api.ExecRunning {
		return s.exec, err
	}
	if err := a.ask(ctx, branch.Use, &task{serve: s.send}); err != nil {
		return exec, err
	}
	pid, err := s.awaitStart(ctx)
	if err != nil {
		return exec, err
	}
	exec, err = a.findExec(ctx, s.exec.ID)
	if refused := exec.State == api.ExecFailed && exec.Outcome.ExitCode == nil; refused && s.sent {
		_ = a.catalog.DeleteExec(context.WithoutCancel(ctx), a.id, exec.ID) // if it stays, it tells the same
		return catalog.Exec{}, exec.Error
	}
	exec.PID = cmp.Or(exec.PID, pid)
	return exec, err
}

// starter is one call of StartExec.
type starter struct {
	*actor
	req   api.ExecRequest
	key   string
	login bool // it gets USER, as after a login

	exec catalog.Exec
	link *guestlink.Session
	sent bool // by this call
}

// awaitStart waits until the guest has started or refused the command. If the machine is suspended,
// sleeps or ends first, it leaves it to the exec's state to say what becomes of the command.
func (s *starter) awaitStart(ctx context.Context) (pid int64, err error) {
	for s.phase() != api.StateSuspended {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := s.link.Await(attempt, s.exec.ID, func(c *guestlink.Command) bool {
			pid = pidOf(c)
			return c.Started
		})
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	return pid, context.Cause(ctx)
}

func (s *starter) digest() []byte {
	req := s.req
	if req.Terminal != nil {
		req.Terminal = &api.TerminalSize{} // a retry may come from another window
	}
	text, _ := json.Marshal(req) // its fields all can be
	sum := sha256.Sum256(text)
	return sum[:16]
}

// findEarlier sets exec if the key was used before.
func (s *starter) findEarlier(ctx context.Context) error {
	if s.key == "" {
		return nil
	}
	earlier, err := s.catalog.ExecByKey(ctx, s.id, s.key)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return nil
	case err != nil:
		return err
	case !bytes.Equal(earlier.Digest, s.digest()):
		return api.Errorf(api.CodeKeyConflict, "the key %q was used on this branch for another request, exec %s", s.key, earlier.ID).
			WithHint("Use a new key for each different command.")
	}
	s.exec, err = s.findExec(ctx, earlier.ID)
	return err
}

// send runs as an action, so no other start comes between its look and its save.
func (s *starter) send(ctx context.Context) error {
	s.link = s.machine.Link()
	if err := s.findEarlier(ctx); err != nil || s.exec.ID != "" {
		return err
	}
	if err := s.checkStorage(); err != nil {
		return err
	}
	if err := s.checkMemory(); err != nil {
		return err
	}
	req, img := s.req, s.row.Image
	secrets, trust := s.placeholders()
	if name, _, _ := strings.Cut(cmp.Or(req.User, img.User, "root"), ":"); s.login {
		img.Env = append(slices.Clip(img.Env), "USER="+name)
	}
	start := guestproto.Start{
		Line: req.Command, Argv: req.Argv, Env: environment(img.Env, secrets, s.row.Env, req.Env), Trust: trust, WorkDir: img.WorkDir, Cwd: req.Cwd,
		User: cmp.Or(req.User, img.User), Stdin: req.Stdin, Trace: req.Trace,
	}
	if req.Terminal != nil {
		start.Rows, start.Cols = uint16(req.Terminal.Rows), uint16(req.Terminal.Cols)
	}
	if !guestproto.Fits(&start) {
		return invalid("the command and its variables are too large").WithHint("Send the data on standard input.")
	}
	if req.Trace && s.head.Fingerprint.Protocol < guestproto.HistoryVersion {
		return errOldAgent("trace")
	} else if req.Trace && s.head.Shape.GPU {
		return invalid("a trace is kept in its commit's memory, and a machine with a GPU commits its disk only").WithHint("Run the command under strace, with a file for the output.")
	}
	var undoTo string
	var baseline *guestlink.Baseline
	if req.RollbackOnFailure {
		baseline = new(s.link.Baseline(ctx)) // before the checkpoint, so that work between the two blocks the rollback
		if err := s.checkpoint(ctx); err != nil {
			return err
		}
		undoTo = s.row.Head
	} else if err := s.checkpointBeforeStep(ctx); err != nil {
		return err
	}
	c := guestlink.Command{
		Metadata: req.Metadata, Env: req.Env, Traced: req.Trace, Baseline: baseline, Timeout: time.Duration(req.TimeoutMS) * time.Millisecond,
		ID: catalog.ExecID.New(), Stdin: req.Stdin, Terminal: req.Terminal != nil, StartedAt: time.Now().UTC(), AfterSeq: s.log.Head(),
		Invocation: api.Invocation{Command: cmp.Or(req.Command, quote(req.Argv), api.ShellCommand), Argv: req.Argv, Cwd: req.Cwd, User: start.User},
	}
	s.exec, s.sent = execOf(s.id, c), true
	s.exec.Key, s.exec.Digest, s.exec.UndoTo = s.key, s.digest(), undoTo
	if err := s.save(ctx, catalog.Update{Branch: s.row, Execs: []catalog.Exec{s.exec}}); err != nil {
		return err
	}
	s.machine.Network().Count(c.ID)
	_ = s.link.Start(context.WithoutCancel(ctx), c, start) // fails only for a machine that has ended, which interrupts the exec
	return nil
}

// environment lays tables of variables over the image's.
func environment(image []string, tables ...map[string]string) (env []string) {
	base := map[string]string{}
	for _, pair := range image {
		name, value, _ := strings.Cut(pair, "=")
		base[name] = value
	}
	merged := overlay(base, overlay(tables...))
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		env = append(env, name+"="+merged[name])
	}
	return env
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote returns a shell line that means argv.
func quote(argv []string) string {
	words := slices.Clone(argv)
	for i, word := range words {
		if !bareWord.MatchString(word) || i == 0 && strings.Contains(word, "=") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
