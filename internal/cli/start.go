package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const (
	// socketPatience is how long another daemon may hold a home without listening. A daemon
	// that is starting or ending does that for a moment, and a daemon whose socket was deleted
	// for about two seconds.
	socketPatience = 30 * time.Second

	socketPollInterval   = 20 * time.Millisecond
	maxAnnouncementBytes = 1 << 20
)

const startHelp = `It starts the daemon of RAMET_HOME, and waits until that listens. Other commands
and the SDKs run this when they find no daemon, so you seldom need to. Many may
run it at once, and all get the same daemon.

The daemon has this command's environment, and logs to daemon.log in its home.
It keeps no pipe, terminal or ignored signal of the caller. RAMET_URL has no
effect. If another daemon holds the home and does not listen for 30 seconds,
this fails with the code unavailable.

With --json it prints an object with the key was_running.`

func (a *app) startCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start",
		Short: "Start the private daemon in the background, unless it is running",
		Long:  startHelp,
		Args:  operands(),
		RunE:  a.runStart,
	}
}

func (a *app) runStart(cmd *cobra.Command, _ []string) error {
	home, err := ramet.Home("")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	wasRunning, err := launcher{home: home, program: self}.ensureDaemon(cmd.Context())
	if err != nil {
		return err
	}

	if driver, ok := requestedDriver(cmd); ok {
		client, err := ramet.NewWithConfig(ramet.Config{Home: home, Binary: self})
		if err != nil {
			return err
		}
		defer client.Close()
		if err := requireDriver(cmd.Context(), client, driver); err != nil {
			return err
		}
	}

	text := "Started the daemon.\n"
	if wasRunning {
		text = "The daemon is already running.\n"
	}
	return a.report(map[string]bool{"was_running": wasRunning}, text)
}

// launcher starts the private daemon of one home. Launchers need no lock among themselves:
// each daemon tries to lock the home, and all but one end with api.CodeAlreadyRunning.
type launcher struct {
	home    string
	program string // The path of ramet, whose serve command is the daemon.
}

// ensureDaemon returns once a daemon listens in the home. wasRunning is false only if this
// call launched that daemon.
func (l launcher) ensureDaemon(ctx context.Context) (wasRunning bool, err error) {
	deadline := time.Now().Add(socketPatience)
	for {
		conn, err := ramet.DialHome(ctx, l.home)
		if err == nil {
			return true, conn.Close()
		}
		if time.Now().After(deadline) {
			return false, api.Errorf(api.CodeUnavailable, "the daemon of %s does not answer: %v", l.home, err).
				WithHint("If it is starting, try again. Otherwise send it SIGTERM, which loses nothing. "+
					"%s has its pid.", l.logPath())
		}
		if !ramet.HomeInUse(l.home) {
			if err := l.launch(ctx); api.CodeOf(err) != api.CodeAlreadyRunning {
				return false, err
			}
		}
		select {
		case <-time.After(socketPollInterval):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// launch runs a daemon, and returns nil once it listens or else the error that stopped it.
// The wait has no limit, because a daemon may have much to recover.
func (l launcher) launch(ctx context.Context) error {
	log, err := l.openLog()
	if err != nil {
		return api.Errorf(api.CodeHostUnsupported, "cannot use the state folder: %v", err).
			WithHint("Set RAMET_HOME to a folder that you can write.")
	}
	defer log.Close()

	serve := exec.CommandContext(context.WithoutCancel(ctx), l.program, "serve", "--announce", "--private")
	serve.Env = append(os.Environ(), "RAMET_HOME="+l.home)
	serve.Stderr = log
	announcement, err := serve.StdoutPipe()
	if err != nil {
		return fmt.Errorf("make a pipe for the daemon: %w", err)
	}
	defer announcement.Close()
	if err := startDetached(serve); err != nil {
		return fmt.Errorf("run the daemon: %w", err)
	}

	// With --announce the daemon prints one JSON value: null once it listens, or its error.
	var failure *api.Error
	err = json.NewDecoder(io.LimitReader(announcement, maxAnnouncementBytes)).Decode(&failure)
	if err != nil {
		return api.Errorf(api.CodeUnavailable, "the daemon ended while it started").WithHint("Read %s.", l.logPath())
	}
	if failure != nil {
		_ = serve.Wait() // The exit code adds nothing to the announced error.
		return failure
	}
	return serve.Process.Release()
}

func (l launcher) logPath() string { return filepath.Join(l.home, ramet.LogName) }

// openLog opens the daemon's log for appending, and makes the home if it is missing.
func (l launcher) openLog() (*os.File, error) {
	if err := os.MkdirAll(l.home, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(l.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// startDetached starts a process that keeps nothing of this program's caller: not its session
// and terminal, not the pipes that it may wait on, and not the signals that it ignores.
func startDetached(process *exec.Cmd) error {
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	closeInherited()

	// A child inherits an ignored signal, but gets the default action for a handled one. Go
	// handles most signals from the start. The exceptions are the signals of job control, and
	// SIGHUP and SIGINT where they came ignored, as under nohup or in a shell's background job.
	handled := make(chan os.Signal, 1)
	defer signal.Stop(handled)
	signal.Notify(handled, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(handled, sig)
		}
	}
	return process.Start()
}
