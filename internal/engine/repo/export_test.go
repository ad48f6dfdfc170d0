package repo_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// lateWriter takes nothing before a certain time.
type lateWriter struct {
	io.Writer
	from time.Time
}

func (w lateWriter) Write(p []byte) (int, error) {
	time.Sleep(time.Until(w.from))
	return w.Writer.Write(p)
}

func TestAnExportOutlastsTheCollectionOfItsBranch(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		parent := r.NewBranch()
		r.Sh(parent, "echo one; echo kept > /note")
		fork := r.ForkOf(parent)
		r.Sh(fork, "echo two")
		var file bytes.Buffer
		wait := Later(func() (string, error) {
			return exportTo(r.Ctx, r, fork, lateWriter{&file, time.Now().Add(time.Minute)})
		})
		time.Sleep(time.Second)
		r.Ask(parent, branch.Release)
		r.Ask(fork, branch.Release)
		_, err := r.Collector.Collect(r.Ctx)
		Must(t, err)
		warning, err := wait()
		Must(t, err)
		Equal(t, "the warning", warning, "")

		_, err = r.Collector.Collect(r.Ctx)
		Must(t, err)
		for path := range r.Home.Files.Files() {
			if strings.Contains(path, "/output/") {
				t.Errorf("the next collection left %s", path)
			}
		}
		other := Open(t, NewHome(t))
		imported, err := other.Importer.Import(other.Ctx, "", &file)
		Must(t, err)
		Equal(t, "the output", PrintedBy(other, imported.ID), "one\ntwo\n")
		Equal(t, "the file", other.Sh(imported.ID, "cat /note"), "kept")
	})
}
