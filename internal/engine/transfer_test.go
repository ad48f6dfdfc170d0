package engine_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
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
	err = r.Export(ctx, ref, to, func(text string) { warning = text })
	return warning, err
}

func TestStalledClientsHoldUpNoOtherTransfer(t *testing.T) {
	for name, transfer := range map[string]func(ctx context.Context, r *Rig, commit string, client io.ReadWriter) error{
		"export": func(ctx context.Context, r *Rig, commit string, client io.ReadWriter) error {
			_, err := exportTo(ctx, r, commit, client)
			return err
		},
		"import": func(ctx context.Context, r *Rig, _ string, client io.ReadWriter) error {
			_, err := r.Import(ctx, "", client)
			return err
		},
		"read of a commit": func(ctx context.Context, r *Rig, commit string, client io.ReadWriter) error {
			return r.FilesAt(commit, func(string) {}).ReadFile(ctx, "/note", client)
		},
	} {
		// Eight fit in the slow lane. With sixteen, some must be cut off.
		for stalled, limit := range map[int]time.Duration{8: 10 * time.Second, 16: 2 * time.Minute} {
			t.Run(name, func(t *testing.T) {
				Run(t, func(t *testing.T, r *Rig) {
					b := r.NewBranch()
					r.Sh(b, "echo one > /note")
					commit := r.Show(b).Head
					var prompt bytes.Buffer
					_, err := exportTo(r.Ctx, r, commit, &prompt)
					Must(t, err)

					var clients sync.WaitGroup
					defer clients.Wait()
					patience, giveUp := context.WithTimeout(r.Ctx, limit)
					defer giveUp()
					ends := make(chan error, stalled)
					for range stalled {
						ctx, leave, err := r.Enter(patience, api.DefaultOrg)
						Must(t, err)
						clients.Go(func() {
							defer leave()
							_ = transfer(ctx, r, commit, stalledClient{ctx})
							ends <- context.Cause(ctx)
						})
					}
					time.Sleep(time.Second / 2)
					Must(t, transfer(patience, r, commit, &prompt))
					Equal(t, "some clients were cut off", len(ends) > 0, stalled > 8)
					if len(ends) > 0 {
						Equal(t, "their error", api.CodeOf(<-ends), api.CodeRateLimited)
					}
				})
			})
		}
	}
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
				_, err := r.Move(r.Ctx, parent, branch.Hibernate)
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
				imported, err := other.Import(other.Ctx, "", &file)
				Must(t, err)
				const notice = "\nramet: frames 1 to 1 of the output were lost to damage\n"
				Equal(t, "the damaged commit's output", printedBy(other, damaged), notice)
				Equal(t, "the branch's output", printedBy(other, imported.ID), notice+"later\n")
				Equal(t, "the machine's file", other.Sh(imported.ID, "cat /note"), "kept")
			})
		})
	}
}

func printedBy(r *Rig, ref string) (text string) {
	out, err := r.Output(r.Ctx, ref)
	Must(r.T, err)
	defer out.Close()
	page, err := out.Page(0, 100)
	Must(r.T, err)
	for _, f := range page.Items {
		text += string(f.Data)
	}
	return text
}
