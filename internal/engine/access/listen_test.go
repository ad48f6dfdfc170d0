package access_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

// shout listens in a branch, and answers each call in capitals until stop is called.
func shout(r *Rig, b string, port int) (listensAt int, stop func()) {
	r.T.Helper()
	listener, err := r.Tunnels.Listen(r.Ctx, b, "localhost", port)
	Must(r.T, err)
	var server sync.WaitGroup
	server.Go(func() {
		for {
			conn, _, err := listener.Accept(r.Ctx)
			if err != nil {
				return
			}
			words, _ := io.ReadAll(conn)
			_, _ = io.WriteString(conn, strings.ToUpper(string(words)))
			_ = conn.CloseWrite()
			_ = conn.Close()
		}
	})
	return listener.Port(), func() {
		listener.Close()
		server.Wait()
	}
}

func answers(r *Rig, b string, port int) bool {
	r.T.Helper()
	result, err := r.Do(b, Line(fmt.Sprint("call ", port, " hello")))
	Must(r.T, err)
	return result.Output == "HELLO"
}

func TestAListenerFollowsItsBranchAndNoFork(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		port, stop := shout(r, b, 0)
		defer stop()
		Equal(t, "the branch is answered", answers(r, b, port), true)

		fork := r.ForkOf(b)
		Equal(t, "a fork is answered", answers(r, fork, port), false)
		_, stopInFork := shout(r, fork, port)
		stopInFork()

		r.Ask(b, branch.Hibernate)
		Equal(t, "the command that wakes the branch is answered", answers(r, b, port), true)
		_, err := r.Do(b, api.ExecRequest{Command: "false", RollbackOnFailure: true})
		Must(t, err)
		Equal(t, "the branch is answered after a rollback", answers(r, b, port), true)

		stop()
		Equal(t, "the branch is answered after the close", answers(r, b, port), false)
	})
}

func TestAListenerThatClosesDuringASleepIsGoneAtTheWake(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Branches.Update(r.Ctx, b, api.Policies{IdleMS: new(time.Minute.Milliseconds())})
		Must(t, err)
		port, stop := shout(r, b, 8080)
		time.Sleep(time.Hour)
		Equal(t, "the state of an idle branch that listens", r.Show(b).State, api.StateHibernated)
		stop()
		Equal(t, "the state after the close", r.Show(b).State, api.StateHibernated)
		Equal(t, "the branch is answered", answers(r, b, port), false)
	})
}

func TestAListenerIsRefusedWithItsCause(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Tunnels.Listen(r.Ctx, b, "*", EchoPort)
		faulttest.WantRefusal(t, err, api.CodePortUnavailable, "in use")
		_, err = r.Tunnels.Listen(r.Ctx, b, "example.com", 80)
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "not an address")
		_, err = r.Tunnels.Listen(r.Ctx, b, "localhost", 1<<16)
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "port")
	})
}
