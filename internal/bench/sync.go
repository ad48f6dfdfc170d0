package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// filesPerFolder shapes the tree that is synced.
const filesPerFolder = 100

// syncs times `ramet sync` and rsync, each with one changed file in a large tree. Both run as programs,
// against a machine of their own, and both end in a commit.
func (r *run) syncs(ctx context.Context) error {
	for program, pkg := range map[string]string{"rsync": "rsync", "ssh": "openssh-client"} {
		if _, err := exec.LookPath(program); err != nil {
			return api.Errorf(api.CodeMissingTool, "the part sync needs %s", program).
				WithHint("Run `sudo apt-get install %s`, or choose other parts with --only.", pkg)
		}
	}
	local := filepath.Join(r.dir, "tree")
	r.Progress(api.Task{Step: fmt.Sprintf("writing and syncing %d files", r.SyncFiles)})
	for i := range r.SyncFiles {
		if err := writeSyncedFile(local, i, "first"); err != nil {
			return err
		}
	}
	return r.withBranch(ctx, api.Shape{}, func(ours string) error {
		if _, err := r.client.SyncTo(ctx, ours, local, "/tree", ramet.SyncOptions{}); err != nil {
			return err
		}
		return r.withBranch(ctx, api.Shape{}, func(theirs string) error { return r.compareSyncs(ctx, local, ours, theirs) })
	})
}

func (r *run) compareSyncs(ctx context.Context, local, ours, theirs string) error {
	// rsync splits its shell's command at spaces, and takes a doubled quote for one.
	shell := "'" + strings.ReplaceAll(r.Binary, "'", "''") + "' ssh"
	ways := []struct {
		time   Quantity
		branch string
		argv   []string
	}{
		{rsyncOne, theirs, []string{"rsync", "-a", "--delete", "-e", shell, local + "/", theirs + ":/tree"}},
		{syncOne, ours, []string{r.Binary, "sync", local, ours + ":/tree"}},
	}
	// This gives rsync its first copy, and each way one run that is not timed.
	for _, way := range ways {
		if err := r.runProgram(ctx, way.argv); err != nil {
			return err
		}
	}
	rounds := r.slowRounds()
	return r.repeat("syncing one changed file", rounds, func(round int) error {
		changed := (round + 1) * (r.SyncFiles - 1) / rounds
		text := fmt.Sprint("changed in round ", round)
		if err := writeSyncedFile(local, changed, text); err != nil {
			return err
		}
		for _, way := range ways {
			start := time.Now()
			if err := r.runProgram(ctx, way.argv); err != nil {
				return err
			}
			r.since(way.time, start)
			if _, err := r.shell(ctx, way.branch, fmt.Sprintf("grep -q '%s' %s", text, syncedFile("/tree", changed))); err != nil {
				return err
			}
		}
		return nil
	})
}

func syncedFile(root string, i int) string {
	return fmt.Sprintf("%s/d%02d/d%03d/f%05d", root, i/filesPerFolder/20, i/filesPerFolder, i)
}

func writeSyncedFile(root string, i int, text string) error {
	path := syncedFile(root, i)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendln(nil, i, text), 0o644)
}

// runProgram runs a program whose ramet commands use the run's own daemon.
func (r *run) runProgram(ctx context.Context, argv []string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "RAMET_HOME="+r.home(), "RAMET_URL=")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, out)
	}
	return nil
}
