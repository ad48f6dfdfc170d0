package enginetest

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Rig stands for one run of a daemon, from its start until it stops or crashes. It is an engine on
// fake VMs, which the test calls as the operator, in the default org. The methods that return no
// error fail the test if the engine refuses.
type Rig struct {
	*engine.Org
	Engine *engine.Engine
	T      testing.TB
	// Ctx identifies the operator as the caller. It ends at Close.
	Ctx     context.Context
	Home    *Home
	Host    *Host
	Catalog *catalog.Catalog

	options []Option
	close   func()
}

// Option changes the settings of a Rig's engine.
type Option func(*engine.Config)

// Run calls test with a Rig on an empty home. Time is that of testing/synctest, so a test
// may sleep for hours, and a wait that can never end fails it.
func Run(t *testing.T, test func(t *testing.T, r *Rig), options ...Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, Open(t, NewHome(t), options...)) })
}

// Open starts an engine on a home. It is closed at the end of the test, if not before.
func Open(t testing.TB, home *Home, options ...Option) *Rig {
	t.Helper()
	r := &Rig{T: t, Home: home, Host: &Host{}, options: options}
	cfg := home.config(t, r.Host)
	for _, option := range options {
		option(&cfg)
	}
	e, err := engine.New(context.Background(), cfg)
	Must(t, err)
	calls, endCalls := context.WithCancelCause(context.Background())
	ctx, leave, err := e.Gate.Enter(calls, api.DefaultOrg)
	Must(t, err)
	r.Engine = e
	r.Org = engine.CallerOf(ctx).Org
	r.Ctx = ctx
	r.Catalog = cfg.Catalog
	r.close = sync.OnceFunc(func() {
		endCalls(fault.ErrStopping)
		leave()
		// The error is ignored, because a test may have made the engine's files fail.
		_ = e.Close()
		Must(t, cfg.Catalog.Close())
	})
	t.Cleanup(r.close)
	return r
}

// Close ends the calls under way, and kills the VMs.
func (r *Rig) Close() { r.close() }

// Restart stops the engine cleanly, which hibernates its branches, and returns a new Rig on the same home.
func (r *Rig) Restart() *Rig {
	r.T.Helper()
	Must(r.T, r.Engine.Stop(r.Ctx))
	r.Close()
	return Open(r.T, r.Home, r.options...)
}

// Survivor returns a copy of the home as it would be left if the power failed now. The seed decides
// what becomes of the writes that were not synced.
func (r *Rig) Survivor(seed uint64) *Home {
	r.T.Helper()
	synctest.Wait()
	left := &Home{Files: r.Home.Files.PowerLoss(seed), dir: memoryDir(r.T), orgs: r.Home.orgs}
	Must(r.T, r.Catalog.CopyTo(r.Ctx, left.catalogPath()))
	return left
}

// Crash simulates a power failure, and returns a new Rig on what is left of the home.
func (r *Rig) Crash() *Rig {
	r.T.Helper()
	left := r.Survivor(0)
	r.Close()
	return Open(r.T, left, r.options...)
}

// NewBranch spawns a branch, and returns its id.
func (r *Rig) NewBranch() string {
	r.T.Helper()
	b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{})
	Must(r.T, err)
	return b.ID
}

// ForkOf forks a ref, and returns the fork's id.
func (r *Rig) ForkOf(ref string) string {
	r.T.Helper()
	forks, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: ref})
	Must(r.T, err)
	return forks[0].ID
}

// Start starts a command, and returns its id.
func (r *Rig) Start(branch string, req api.ExecRequest) string {
	r.T.Helper()
	e, err := r.Execs.Start(r.Ctx, branch, req, "")
	Must(r.T, err)
	return e.ID
}

// Result is how a command ended, and all that it printed.
type Result struct {
	api.Exec
	Output string
}

// Follow waits for a command's end. If the exec itself has an error, as when it was interrupted,
// Follow returns that error along with the result, as the SDKs do.
func (r *Rig) Follow(branch, exec string) (res Result, err error) {
	out, err := r.Streams.ExecOutput(r.Ctx, branch, exec)
	if err != nil {
		return res, err
	}
	defer out.Close()
	final, err := out.Stream(r.Ctx, 0, true, func(frames []api.Frame) error {
		for _, f := range frames {
			res.Output += string(f.Data)
		}
		return nil
	})
	if err != nil {
		return res, err
	}
	res.Exec = *final
	if final.Error != nil {
		return res, final.Error
	}
	return res, nil
}

// Do runs a command to its end.
func (r *Rig) Do(branch string, req api.ExecRequest) (Result, error) {
	e, err := r.Execs.Start(r.Ctx, branch, req, "")
	if err != nil {
		return Result{}, err
	}
	return r.Follow(branch, e.ID)
}

// Sh runs a line, whatever its exit code, and returns what it printed without the last newline.
func (r *Rig) Sh(branch, line string) string {
	r.T.Helper()
	res, err := r.Do(branch, api.ExecRequest{Command: line})
	Must(r.T, err)
	return strings.TrimSuffix(res.Output, "\n")
}

// Begin starts a command and follows it in the background. It returns the exec's id, and a function
// that waits for the result.
func (r *Rig) Begin(branch string, req api.ExecRequest) (exec string, wait func() (Result, error)) {
	r.T.Helper()
	exec = r.Start(branch, req)
	return exec, Later(func() (Result, error) { return r.Follow(branch, exec) })
}

// Ask suspends, resumes, hibernates or releases a branch.
func (r *Rig) Ask(id string, verb branch.Verb) {
	r.T.Helper()
	_, err := r.Branches.ChangeState(r.Ctx, id, verb)
	Must(r.T, err)
}

// State returns the state of an exec.
func (r *Rig) State(branch, exec string) api.ExecState {
	r.T.Helper()
	e, err := r.Execs.Get(r.Ctx, branch, exec)
	Must(r.T, err)
	return e.State
}

// Cat returns a file of a commit without the last newline, or "" if it is missing.
func (r *Rig) Cat(ref, path string) string {
	r.T.Helper()
	var text strings.Builder
	err := r.Files.OfCommit(ref, func(string) {}).ReadFile(r.Ctx, path, &text)
	if api.CodeOf(err) != api.CodeNotFound {
		Must(r.T, err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// SQL runs a statement on the catalog, behind the engine's back.
func (r *Rig) SQL(statement string) {
	r.T.Helper()
	_, err := r.Catalog.DB().ExecContext(context.Background(), statement)
	Must(r.T, err)
}

// FailWrites makes every update of any branch's row fail, until mend is called.
func (r *Rig) FailWrites() (mend func()) {
	r.T.Helper()
	r.SQL(`CREATE TRIGGER fault BEFORE UPDATE ON branches BEGIN SELECT RAISE(ABORT, 'the catalog fails'); END`)
	return func() { r.SQL(`DROP TRIGGER fault`) }
}

// Show returns a branch as the API shows it.
func (r *Rig) Show(branch string) api.Branch {
	r.T.Helper()
	b, err := r.Branches.Get(r.Ctx, branch)
	Must(r.T, err)
	return b
}

// Kinds returns the kinds of the commits up to a ref, with spaces between them.
func (r *Rig) Kinds(ref string) string {
	r.T.Helper()
	commits, err := r.Commits.Log(r.Ctx, ref, "")
	Must(r.T, err)
	kinds := make([]string, len(commits))
	for i, c := range commits {
		kinds[i] = string(c.Kind)
	}
	return strings.Join(kinds, " ")
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got equals want. what names the value in the message.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// WantCode fails the test unless err has the given code.
func WantCode(t testing.TB, what string, err error, code api.Code) {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Errorf("%s: got %v [%s], want %s", what, err, api.CodeOf(err), code)
	}
}

// Later calls do in a goroutine, and returns a function that waits for its result.
func Later[T any](do func() (T, error)) (wait func() (T, error)) {
	var value T
	var err error
	var doing sync.WaitGroup
	doing.Go(func() { value, err = do() })
	return func() (T, error) {
		doing.Wait()
		return value, err
	}
}

// Line returns the request that runs a line in the shell.
func Line(command string) api.ExecRequest { return api.ExecRequest{Command: command} }

// Shell is the request for a shell on a terminal.
var Shell = api.ExecRequest{Shell: true, Stdin: true, Terminal: &api.TerminalSize{Rows: 24, Cols: 80}}

// TypeLine sends a line to a command's input, and gives the guest time to act on it.
func TypeLine(r *Rig, b, exec, text string) {
	r.T.Helper()
	Must(r.T, r.Execs.WriteInput(r.Ctx, b, exec, guestlink.Append, []byte(text+"\n")))
	time.Sleep(time.Millisecond)
}

// PrintedBy returns the output of a ref, up to its first 100 frames.
func PrintedBy(r *Rig, ref string) (text string) {
	out, err := r.Streams.Output(r.Ctx, ref)
	Must(r.T, err)
	defer out.Close()
	page, err := out.Page(0, 100)
	Must(r.T, err)
	for _, f := range page.Items {
		text += string(f.Data)
	}
	return text
}
