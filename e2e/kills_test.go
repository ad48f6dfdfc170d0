package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// instant is one point in a call on a branch, whose commands append tokens to a file.
type instant struct {
	verb  string // a move, "append", "read" or "see"
	maybe bool   // the move may not have happened
	text  string // the token, the file's content, or the state that was seen
	final string // the file at the end, which spares the search the orders that cannot lead to it
}

type modelState struct {
	phase api.State
	file  string
}

// moves is the state machine of docs/internals/architecture.md.
var moves = map[string]map[api.State]api.State{
	"use":       {api.StateSuspended: api.StateRunning, api.StateHibernated: api.StateRunning},
	"commit":    {api.StateHibernated: api.StateRunning},
	"suspend":   {api.StateRunning: api.StateSuspended},
	"hibernate": {api.StateRunning: api.StateHibernated, api.StateSuspended: api.StateHibernated},
}

// A kill may come at any instant. It hibernates a branch, and takes nothing from its file.
var branchModel = porcupine.NondeterministicModel{
	// Neither the file nor the phase depends on the other, and apart they take far less search.
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		parts := make([][]porcupine.Operation, 2)
		for _, op := range history {
			if verb := op.Input.(instant).verb; verb == "append" || verb == "read" {
				parts[0] = append(parts[0], op)
			} else {
				parts[1] = append(parts[1], op)
			}
		}
		return parts
	},
	Init: func() []any { return []any{modelState{phase: api.StateRunning}} },
	Step: func(state, input, _ any) (next []any) {
		was := state.(modelState)
		in := input.(instant)
		for _, s := range []modelState{was, {api.StateHibernated, was.file}} {
			switch in.verb {
			case "append":
				if file := strings.TrimSpace(s.file + " " + in.text); in.final == "" || strings.HasPrefix(in.final, file) {
					next = append(next, modelState{s.phase, file})
				}
			case "read", "see":
				phaseFits := in.text == string(s.phase) || in.text == string(api.StateResuming)
				if in.verb == "read" && in.text == s.file || in.verb == "see" && phaseFits {
					next = append(next, s)
				}
			default:
				to, moved := moves[in.verb][s.phase]
				if moved {
					next = append(next, modelState{to, s.file})
				}
				if !moved || in.maybe {
					next = append(next, s)
				}
			}
		}
		return next
	},
}

func TestTheBranchModelRefusesWhatMustNotHappen(t *testing.T) {
	for name, instants := range map[string][]instant{
		"": {
			{verb: "append", text: "a"},
			{verb: "see", text: "hibernated"},
			{verb: "use"},
			{verb: "see", text: "running"},
			{verb: "read", text: "a"},
		},
		"a lost command":    {{verb: "append", text: "a"}, {verb: "read"}},
		"a repeated one":    {{verb: "append", text: "a"}, {verb: "read", text: "a a"}},
		"a wake by itself":  {{verb: "hibernate"}, {verb: "see", text: "running"}},
		"a pause by itself": {{verb: "see", text: "suspended"}},
	} {
		var history []porcupine.Operation
		for i, s := range instants {
			history = append(history, porcupine.Operation{Input: s, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		equal(t, name, porcupine.CheckOperations(branchModel.ToModel(), history), name == "")
	}
}

// storm is work that goes on while the daemon and its VMMs are killed.
type storm struct {
	*host
	clock, crashes, vmmKills, done, interrupted, histories atomic.Int64
	over                                                   atomic.Bool
}

// survived reports whether a call succeeded. It may fail only as a kill makes it.
func (s *storm) survived(err error) bool {
	if code := api.CodeOf(err); err != nil && code != api.CodeInterrupted && code != api.CodeVMFailed {
		s.Errorf("a call failed with %s: %v", code, err)
	}
	return err == nil
}

// persist repeats a call until no kill gets in its way.
func (s *storm) persist(try func() error) {
	for !s.survived(try()) && !s.Failed() {
	}
}

// life is the history of one branch, which two clients use at once.
type life struct {
	*storm
	branch api.Branch

	mu       sync.Mutex
	history  []porcupine.Operation
	unsure   []porcupine.Operation // the appends of commands that failed
	reported []ramet.Result
}

// call records a move, and the instants that do returns. After a crash the client sends it again,
// and a command that outlives its VM wakes the branch again.
func (l *life) call(move string, do func() ([]instant, error)) error {
	crashes := l.crashes.Load()
	vmmKills := l.vmmKills.Load()
	start := l.clock.Add(1)
	instants, err := do()
	end := l.clock.Add(1)
	instants = append(instants, instant{verb: move, maybe: !l.survived(err)})
	// A repeat shows only where the other client has moved the branch meanwhile, so a few are enough.
	repeats := (l.crashes.Load()+1)/2 - crashes/2
	if move == "use" {
		repeats += l.vmmKills.Load() - vmmKills
	}
	for range min(repeats, 4) {
		instants = append(instants, instant{verb: move, maybe: true})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range instants {
		// Another command's commit may hold the failed one, which can then go on at any later wake.
		if s.verb == "append" && err != nil {
			l.unsure = append(l.unsure, porcupine.Operation{Input: s, Call: start, Return: math.MaxInt64})
		} else if s.verb != "" && (err == nil || s.maybe) {
			l.history = append(l.history, porcupine.Operation{Input: s, Call: start, Return: end})
		}
	}
	return err
}

func (l *life) move(verb string, do func() (api.Branch, error)) error {
	return l.call(verb, func() ([]instant, error) {
		b, err := do()
		return []instant{{verb: "see", text: string(b.State)}}, err
	})
}

// run follows a command to its end, though the other client may put the branch to sleep.
func (l *life) run(line string) (ramet.Result, error) {
	execution, err := l.client.Exec(l.Context(), l.branch, api.ExecRequest{Command: line})
	if err != nil {
		return ramet.Result{}, err
	}
	r, err := execution.Result(l.Context())
	for api.CodeOf(err) == api.CodeBranchHibernated {
		l.wake()
		r, err = execution.Result(l.Context())
	}
	return r, err
}

func (l *life) wake() {
	l.persist(func() error {
		return l.move("use", func() (api.Branch, error) { return l.client.Resume(l.Context(), l.branch) })
	})
}

// lastLine leaves out what a command printed in a VM that was then lost.
func lastLine(r ramet.Result) string {
	printed := strings.TrimSpace(string(r.Stdout))
	return printed[strings.LastIndexByte(printed, '\n')+1:]
}

// exec returns the file as its command saw it.
func (l *life) exec() (file string, err error) {
	token := fmt.Sprint("t", l.clock.Add(1))
	err = l.call("use", func() ([]instant, error) {
		r, err := l.run("echo " + token + " >>/f; echo $(</f)")
		file = lastLine(r)
		if err == nil {
			l.done.Add(1)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.reported = append(l.reported, r)
		}
		return []instant{{verb: "append", text: token}, {verb: "read", text: file}}, err
	})
	return file, err
}

func (l *life) work() {
	ctx := l.Context()
	c := l.client
	b := l.branch
	for i := 0; i < 12 && !l.over.Load() && !l.Failed(); i++ {
		// The errors are dropped here, since the history records them.
		switch rand.N(8) {
		case 0:
			_ = l.move("suspend", func() (api.Branch, error) { return c.Suspend(ctx, b) })
		case 1:
			_ = l.move("hibernate", func() (api.Branch, error) { return c.Hibernate(ctx, b) })
		case 2:
			_ = l.call("commit", func() ([]instant, error) {
				_, err := c.Commit(ctx, b, api.CommitRequest{})
				return nil, err
			})
			continue
		case 3:
			_ = l.move("", func() (api.Branch, error) { return c.GetBranch(ctx, b) })
			continue
		default:
			_, _ = l.exec()
			continue
		}
		// The other client may be waiting for a command.
		l.wake()
	}
}

// judge checks the history, and that what was reported is still there.
func (l *life) judge() {
	var file string
	l.persist(func() (err error) { file, err = l.exec(); return err })
	for _, op := range l.unsure {
		if slices.Contains(strings.Fields(file), op.Input.(instant).text) {
			l.history = append(l.history, op)
		}
	}
	for i, op := range l.history {
		in := op.Input.(instant)
		in.final = file
		l.history[i].Input = in
	}
	l.histories.Add(1)
	if verdict := porcupine.CheckOperationsTimeout(branchModel.ToModel(), l.history, 5*time.Minute); verdict != porcupine.Ok {
		l.Errorf("the order of the calls on branch %s is %s: %+v", l.branch.ID, verdict, l.history)
	}
	commits, err := l.client.GetCommits(l.Context(), l.branch, api.KindExec)
	l.survived(err)
	for _, r := range l.reported {
		equal(l, "commit "+r.CommitID+" is in the log",
			slices.ContainsFunc(commits, func(c api.Commit) bool { return c.ID == r.CommitID }), true)
	}
	if l.Failed() {
		return
	}
	old := l.reported[rand.N(len(l.reported))]
	var fork api.Branch
	l.persist(func() (err error) {
		fork, err = l.client.Fork(l.Context(), old.CommitID, api.ForkOptions{})
		return err
	})
	l.persist(func() error {
		r, err := l.client.Run(l.Context(), fork, api.ExecRequest{Command: "echo $(</f)"})
		equal(l, fmt.Sprintf("a fork has %q, and must have %q", r.Stdout, old.Stdout),
			err != nil || strings.HasPrefix(string(r.Stdout), lastLine(old)), true)
		return err
	})
	// A command that a commit caught must first go on to its end.
	l.persist(func() error {
		execs, err := l.client.ListExecs(l.Context(), l.branch, api.ExecRunning)
		for _, e := range execs {
			if _, err = l.client.Resume(l.Context(), l.branch); err == nil {
				_, err = l.client.Execution(e).Result(l.Context())
			}
		}
		return err
	})
	execs, err := l.client.ListExecs(l.Context(), l.branch, "")
	l.survived(err)
	for _, e := range execs {
		done := e.State == api.ExecDone && e.CommitID != ""
		interrupted := e.State == api.ExecInterrupted && e.Error != nil
		equal(l, fmt.Sprintf("%+v is done or interrupted", e), done || interrupted, true)
		if e.State == api.ExecInterrupted {
			l.interrupted.Add(1)
		}
	}
	for _, b := range []api.Branch{fork, l.branch} {
		l.persist(func() error { _, err := l.client.Release(l.Context(), b); return err })
	}
}

func (s *storm) live() {
	l := &life{storm: s}
	s.persist(func() (err error) { l.branch, err = s.client.Spawn(s.Context(), api.SpawnRequest{}); return err })
	var clients sync.WaitGroup
	clients.Go(l.work)
	l.work()
	clients.Wait()
	l.judge()
}

func TestRandomKillsLoseNothingAndRepeatNothing(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	s := &storm{host: newFastHost(t)}
	s.ok("release", s.ok("spawn"))
	s.ok("gc")
	baseline := s.resources()
	var lanes sync.WaitGroup
	stop := sync.OnceFunc(func() { s.over.Store(true); lanes.Wait() })
	defer stop()
	for range 2 {
		lanes.Go(func() {
			for !s.over.Load() && !t.Failed() {
				s.live()
			}
		})
	}
	lanes.Go(func() {
		for ; !s.over.Load(); time.Sleep(rand.N(4 * time.Second)) {
			_, err := s.client.GC(t.Context())
			s.survived(err)
		}
	})
	kills := 0
	for kills < scaled(10, 1000) && !t.Failed() {
		before := s.done.Load()
		// Wait for work now and then, so that a slow host gets some done too.
		if kills%4 == 0 {
			eventually(t, "a command ends", func() bool { return s.done.Load() > before || t.Failed() })
		}
		time.Sleep(rand.N(time.Second))
		vmms := s.vmms()
		if rand.N(2) == 0 {
			// The count is odd while the daemon is down.
			s.crashes.Add(1)
			s.crash()
			s.crashes.Add(1)
			kills++
		} else if len(vmms) > 0 && syscall.Kill(vmms[rand.N(len(vmms))], syscall.SIGKILL) == nil {
			s.vmmKills.Add(1)
			kills++
		}
	}
	stop()
	t.Logf("%d kills, %d of them of the daemon; %d histories, with %d commands reported and %d interrupted",
		kills, s.crashes.Load()/2, s.histories.Load(), s.done.Load(), s.interrupted.Load())
	s.ok("check", "--read-data")
	equal(t, "branches that nobody was told of", s.ok("--json", "ls"), "[]")
	s.ok("gc")
	now := s.resources()
	equal(t, "VMs, and other processes than the two spares", fmt.Sprint(s.vmms(), max(now["processes"]-2, 0)), "[] 0")
	for _, what := range []string{"mounts", "files"} {
		equal(t, what, now[what], baseline[what])
	}
}
