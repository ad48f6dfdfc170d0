package repo_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// stalledClient moves no byte until its call ends.
type stalledClient struct{ ctx context.Context }

func (c stalledClient) Read(p []byte) (int, error) { return c.Write(p) }

func (c stalledClient) Write([]byte) (int, error) {
	<-c.ctx.Done()
	return 0, io.ErrClosedPipe
}

func exportTo(ctx context.Context, r *Rig, ref string, to io.Writer) (warning string, err error) {
	err = r.Exporter.Export(ctx, ref, to, func(text string) { warning = text })
	return warning, err
}

// tricklingClient moves a little every 20 seconds. It sends what it is given, and drops what it receives.
type tricklingClient struct {
	ctx   context.Context
	sends io.Reader
}

func (c tricklingClient) Read(p []byte) (int, error) {
	if _, err := c.Write(nil); err != nil {
		return 0, err
	}
	return c.sends.Read(p[:1])
}

func (c tricklingClient) Write(p []byte) (int, error) {
	select {
	case <-time.After(20 * time.Second):
		return len(p), nil
	case <-c.ctx.Done():
		return 0, io.ErrClosedPipe
	}
}

func TestStalledClientsHoldUpNoOtherTransfer(t *testing.T) {
	for name, kind := range map[string]struct {
		slots    int
		transfer func(ctx context.Context, r *Rig, commit string, client io.ReadWriter) error
	}{
		"export": {2, func(ctx context.Context, r *Rig, commit string, client io.ReadWriter) error {
			_, err := exportTo(ctx, r, commit, client)
			return err
		}},
		"import": {2, func(ctx context.Context, r *Rig, _ string, client io.ReadWriter) error {
			_, err := r.Importer.Import(ctx, "", client)
			return err
		}},
		"read of a commit": {8, func(ctx context.Context, r *Rig, commit string, client io.ReadWriter) error {
			return r.Files.OfCommit(commit, func(string) {}).ReadFile(ctx, "/note", client)
		}},
	} {
		const lane = 8
		for crowd, slow := range map[string]struct{ trickling, stalled, wantCutOff int }{
			"the lane is full":                   {0, lane, 0},
			"one slot is left":                   {0, lane + kind.slots - 1, 0},
			"more stall than there are places":   {0, lane + kind.slots + 5, 6},
			"the lane trickles, the slots stall": {lane, kind.slots, 1},
			"all trickle":                        {lane + kind.slots, 0, 1},
		} {
			t.Run(name+"/"+crowd, func(t *testing.T) {
				Run(t, func(t *testing.T, r *Rig) {
					b := r.NewBranch()
					r.Sh(b, "echo one > /note")
					commit := r.Show(b).Head
					var prompt bytes.Buffer
					_, err := exportTo(r.Ctx, r, commit, &prompt)
					Must(t, err)
					file := bytes.Clone(prompt.Bytes())

					var clients sync.WaitGroup
					defer clients.Wait()
					patience, giveUp := context.WithTimeout(r.Ctx, 15*time.Second)
					defer giveUp()
					ends := make(chan error, slow.trickling+slow.stalled)
					for i := range cap(ends) {
						ctx, leave, err := r.Engine.Gate.Enter(patience, api.DefaultOrg)
						Must(t, err)
						var client io.ReadWriter = stalledClient{ctx}
						if i < slow.trickling {
							client = tricklingClient{ctx, bytes.NewReader(file)}
						}
						clients.Go(func() {
							defer leave()
							_ = kind.transfer(ctx, r, commit, client)
							ends <- context.Cause(ctx)
						})
						synctest.Wait()
					}
					Must(t, kind.transfer(patience, r, commit, &prompt))
					synctest.Wait()
					Equal(t, "clients that were cut off", len(ends), slow.wantCutOff)
					for len(ends) > 0 {
						WantCode(t, "their error", <-ends, api.CodeRateLimited)
					}
				})
			})
		}
	}
}

func TestTheSlowestClientIsTheOneThatIsCutOff(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		var file bytes.Buffer
		_, err := exportTo(r.Ctx, r, r.NewBranch(), &file)
		Must(t, err)
		var clients sync.WaitGroup
		defer clients.Wait()
		patience, giveUp := context.WithTimeout(r.Ctx, 10*time.Minute)
		defer giveUp()
		const places, silent = 10, 3
		cutOff := make(chan int, places)
		for i := range places {
			ctx, leave, err := r.Engine.Gate.Enter(patience, api.DefaultOrg)
			Must(t, err)
			var client io.Reader = tricklingClient{ctx, bytes.NewReader(file.Bytes())}
			if i == silent {
				client = stalledClient{ctx}
			}
			clients.Go(func() {
				defer leave()
				_, _ = r.Importer.Import(ctx, "", client)
				cutOff <- i
			})
			synctest.Wait()
		}
		time.Sleep(2 * time.Minute)
		Equal(t, "clients that were cut off while no call needed a place", len(cutOff), 0)
		_, err = r.Importer.Import(patience, "", bytes.NewReader(file.Bytes()))
		Must(t, err)
		Equal(t, "the client that was cut off", <-cutOff, silent)
	})
}

func TestDamagedOutputIsNamedAndTheMachineIsStillExported(t *testing.T) {
	for name, damage := range map[string]func(data []byte) []byte{
		"a flipped bit":   func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
		"a broken header": func(data []byte) []byte { data[0] ^= 1; return data },
		"an empty file":   func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				parent := r.NewBranch()
				r.Sh(parent, "echo lost; echo kept > /note")
				damaged := r.Show(parent).Head
				_, err := r.Branches.ChangeState(r.Ctx, parent, branch.Hibernate)
				Must(t, err)
				fork := r.ForkOf(parent)
				r.Sh(fork, "echo later")
				for path, data := range r.Home.Files.Files() {
					if strings.Contains(path, "/output/"+parent+"/") {
						r.Home.Files.Put(path, damage(data))
					}
				}

				var file bytes.Buffer
				warning, err := exportTo(r.Ctx, r, fork, &file)
				Must(t, err)
				if !strings.Contains(warning, "frames 1 to 1 of the output of "+parent) {
					t.Errorf("the warning is %q", warning)
				}
				other := Open(t, NewHome(t))
				imported, err := other.Importer.Import(other.Ctx, "", &file)
				Must(t, err)
				const notice = "\nramet: frames 1 to 1 of the output were lost to damage\n"
				Equal(t, "the damaged commit's output", PrintedBy(other, damaged), notice)
				Equal(t, "the branch's output", PrintedBy(other, imported.ID), notice+"later\n")
				Equal(t, "the machine's file", other.Sh(imported.ID, "cat /note"), "kept")
			})
		})
	}
}
