package runner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Start starts a command, which from then on does not depend on the caller. An idempotency key that
// was used on the branch before returns that exec, and runs nothing.
func (x *Execs) Start(ctx context.Context, ref string, req api.ExecRequest, key string) (api.Exec, error) {
	e, err := x.start(ctx, ref, &starter{req: req, key: key})
	return execView(e), err
}

// StartProcess is Start for a command that gets the variable USER, as after a login. It returns the
// exec's id and the command's process id.
func (x *Execs) StartProcess(ctx context.Context, ref string, req api.ExecRequest) (exec string, pid int64, err error) {
	e, err := x.start(ctx, ref, &starter{req: req, setsUser: true})
	return e.ID, e.PID, err
}

func (x *Execs) start(ctx context.Context, ref string, s *starter) (catalog.Exec, error) {
	if err := validate.Exec(s.req, s.key); err != nil {
		return catalog.Exec{}, err
	}
	a, err := x.runner.findLiving(ctx, ref)
	if err != nil {
		return catalog.Exec{}, err
	}
	defer a.done()
	s.actor = a
	// The repeat of a command that has ended does not wake the branch.
	found, err := s.findEarlier(ctx)
	if err != nil || found && s.exec.State != api.ExecRunning {
		return s.exec, err
	}
	if err := a.withMachine(ctx, s.send); err != nil {
		return catalog.Exec{}, err
	}
	pid, err := s.awaitStart(ctx)
	if err != nil {
		return catalog.Exec{}, err
	}
	exec, err := a.record.FindExec(ctx, s.exec.ID)
	guestRefused := exec.State == api.ExecFailed && exec.Outcome.ExitCode == nil
	if guestRefused && s.sent {
		// Nothing ran, so the key is freed. If that fails, a repeat gets the same refusal from the row.
		_ = a.repo.Catalog.DeleteExec(context.WithoutCancel(ctx), a.id, exec.ID)
		return catalog.Exec{}, exec.Error
	}
	exec.PID = cmp.Or(exec.PID, pid)
	return exec, err
}

// starter is the state of one call that starts a command.
type starter struct {
	actor    *actor
	req      api.ExecRequest
	key      string
	setsUser bool
	isLogin  bool

	exec catalog.Exec
	link *guestlink.Session
	sent bool // This call sent the command, and is no repeat.
}

// digest identifies the request among those that could share a key.
func (s *starter) digest() []byte {
	req := s.req
	if req.Terminal != nil {
		// A retry may come from a window of another size.
		req.Terminal = &api.TerminalSize{}
	}
	// The request came as JSON, so it can be encoded.
	text, _ := json.Marshal(req)
	sum := sha256.Sum256(text)
	return sum[:16]
}

// findEarlier sets s.exec to the exec that has the key, if there is one.
func (s *starter) findEarlier(ctx context.Context) (found bool, err error) {
	if s.key == "" {
		return false, nil
	}
	earlier, err := s.actor.repo.Catalog.ExecByKey(ctx, s.actor.id, s.key)
	if err != nil {
		return false, fault.IgnoreMissing(err)
	}
	if !bytes.Equal(earlier.Digest, s.digest()) {
		return false, api.Errorf(api.CodeKeyConflict, "the key %q was used on this branch for another request, exec %s", s.key, earlier.ID).
			WithHint("Use a new key for each different command.")
	}
	s.exec, err = s.actor.record.FindExec(ctx, earlier.ID)
	return true, err
}

// send writes the exec's row, and then gives the command to the guest. It runs as an action, so no
// other start comes between its search for the key and its write.
func (s *starter) send(ctx context.Context) error {
	a := s.actor
	s.link = a.machine.Link()
	if _, err := s.findEarlier(ctx); err != nil || s.exec.ID != "" {
		return err
	}
	trusted := a.runner.cfg.Trust.ForCommand()
	start := s.startMessage(trusted)
	if err := s.checkCanRun(&start); err != nil {
		return err
	}
	undoTo, baseline, err := s.checkpoint(ctx)
	if err != nil {
		return err
	}
	req := s.req
	command := guestlink.Command{
		ID: catalog.ExecID.New(),
		Invocation: api.Invocation{
			Command: cmp.Or(req.Command, shellLine(req.Argv), api.ShellCommand),
			Argv:    req.Argv,
			Cwd:     req.Cwd,
			User:    start.User,
		},
		Env:       req.Env,
		Metadata:  req.Metadata,
		Stdin:     req.Stdin,
		Terminal:  req.Terminal != nil,
		Traced:    req.Trace,
		Timeout:   time.Duration(req.TimeoutMS) * time.Millisecond,
		Baseline:  baseline,
		StartedAt: time.Now().UTC(),
		AfterSeq:  a.log.Head(),
	}
	s.sent = true
	s.exec = execOf(a.id, command)
	s.exec.Key = s.key
	s.exec.Digest = s.digest()
	s.exec.UndoTo = undoTo
	if err := a.record.Write(ctx, catalog.Update{Branch: a.record.Row(), Execs: []catalog.Exec{s.exec}}); err != nil {
		return err
	}
	a.machine.Network().StartTally(command.ID)
	// These fail only for a machine that has ended, whose recovery interrupts the exec.
	_ = s.link.Trust(context.WithoutCancel(ctx), trusted.Certificates)
	_ = s.link.Start(context.WithoutCancel(ctx), command, start)
	return nil
}

// startMessage returns what the guest is sent.
func (s *starter) startMessage(trusted tenant.CommandTrust) guestproto.Start {
	req, row := s.req, s.actor.record.Row()
	user := cmp.Or(req.User, row.Image.User)
	image := row.Image
	if s.setsUser {
		image.Env = append(slices.Clip(image.Env), "USER="+accountOf(user))
	}
	if s.isLogin {
		image.Env = imageEnvForLogin(row.Image, user)
	}
	start := guestproto.Start{
		Line:    req.Command,
		Argv:    req.Argv,
		Env:     image.Environment(s.actor.runner.cfg.Rules.Placeholders(), row.Env, req.Env),
		WorkDir: row.Image.WorkDir,
		Cwd:     req.Cwd,
		User:    user,
		Stdin:   req.Stdin,
		Trace:   req.Trace,
		Login:   s.isLogin,
	}
	if s.link.KeepsTrust() {
		start.PrivateCA = trusted.PrivateCA
	} else {
		start.Trust = trusted.PEMForOlderAgent()
	}
	if req.Terminal != nil {
		start.Rows = uint16(req.Terminal.Rows)
		start.Cols = uint16(req.Terminal.Cols)
	}
	return start
}

func (s *starter) checkCanRun(start *guestproto.Start) error {
	r := s.actor.runner
	if err := r.cfg.Budget.CheckStorage(); err != nil {
		return err
	}
	if err := r.host.CheckMemory(); err != nil {
		return err
	}
	if !guestproto.Fits(start) {
		return fault.Invalid("the command and its variables are too large").WithHint("Send the data on standard input.")
	}
	if s.req.Trace && s.actor.record.Head().Shape.GPU {
		return fault.Invalid("a trace is kept in its commit's memory, and a machine with a GPU commits its disk only").
			WithHint("Run the command under strace, with a file for the output.")
	}
	return nil
}

// checkpoint commits the work that must be saved before the command starts. For a command that is to
// be rolled back if it fails, it returns the commit to go back to, and what callers had done by then.
func (s *starter) checkpoint(ctx context.Context) (undoTo string, baseline *guestlink.Baseline, err error) {
	a := s.actor
	if !s.req.RollbackOnFailure {
		return "", nil, a.committer.checkpointBeforeStep(ctx)
	}
	// The baseline comes first, so that work between it and the checkpoint blocks the rollback.
	baseline = new(s.link.Baseline(ctx))
	if err := a.committer.checkpoint(ctx); err != nil {
		return "", nil, err
	}
	return a.record.Row().Head, baseline, nil
}

// awaitStart waits until the guest has started or refused the command. If the machine is suspended,
// sleeps or ends first, the exec's state says what becomes of the command.
func (s *starter) awaitStart(ctx context.Context) (pid int64, err error) {
	for s.actor.phase() != api.StateSuspended {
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

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellLine returns a line that a shell would run as argv. It is only for showing the command.
func shellLine(argv []string) string {
	words := slices.Clone(argv)
	for i, word := range words {
		looksLikeAssignment := i == 0 && strings.Contains(word, "=")
		if !bareWord.MatchString(word) || looksLikeAssignment {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
