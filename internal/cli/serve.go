package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
)

func (a *app) serveCommand() *cobra.Command {
	var announce bool
	var flags daemon.Config
	logFormat := "text"
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon in the foreground",
		Long: `Run the daemon of RAMET_HOME in the foreground. With --listen it serves a team:
whoever has a key from "ramet key create" sets RAMET_URL and RAMET_API_KEY.
With --database and --store it is one host of a fleet.
SIGTERM and SIGINT hibernate every branch first.`,
		Example: "  ramet serve --listen :7700 --tls-cert cert.pem --tls-key key.pem",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal ends it at once
			// What the starter left open, such as a pipe that a script waits on, must
			// not stay open for the daemon's life.
			if announce {
				closeInherited()
			}
			opened := func(err error) {
				if !announce {
					return
				}
				var failure *api.Error
				if err != nil {
					failure = asAPIError(err, api.CodeInternal)
				}
				_ = jsonLines(a.stdout).Encode(failure) // whoever started it may have left
			}
			cfg, err := configure(flags)
			if err != nil {
				opened(err)
				return err
			}
			cfg.Unasked = announce && flags.Fleet.Database == ""
			cfg.Backend = a.backend
			return daemon.Run(ctx, cfg, a.daemonLog(logFormat), opened)
		},
	}
	cmd.Flags().BoolVar(&announce, "announce", false, "print null once it listens, or else the error, as JSON")
	cmd.Flags().BoolVar(&flags.Private, "private", false, "let guests reach private ranges, as the daemon that starts by itself does")
	cmd.Flags().Func("ssh", "serve SSH on this `ADDRESS` too, such as 0.0.0.0:2222", into(&flags.SSH, parseAddress))
	cmd.Flags().Func("listen", "serve the API on this `ADDRESS` too, to those who have a key", into(&flags.Listen, parseAddress))
	cmd.Flags().Func("e2b", "serve E2B's protocol on this `ADDRESS` too", into(&flags.E2B, parseAddress))
	cmd.Flags().Func("tls-cert", "use TLS for --listen and --e2b, with the certificate chain in this PEM `FILE`", into(&flags.TLSCert, parseText))
	cmd.Flags().Func("tls-key", "the PEM `FILE` with that certificate's key", into(&flags.TLSKey, parseText))
	serviceFlags(cmd, &flags.Fleet)
	cmd.Flags().Func("peer", "serve the fleet's other hosts on this `ADDRESS`, and not on any port of the one that reaches Postgres", into(&flags.Fleet.Peer, parseAddress))
	cmd.Flags().Func("region", "give the host this `LABEL`, for spawn --region", into(&flags.Region, parseRegion))
	cmd.Flags().Func("report", "report a commit `WHEN` it is uploaded, or already when it is local", func(text string) error {
		when, err := parseChoice("uploaded", "local")(text)
		flags.Fleet.ReportBeforeUpload = when == "local"
		return err
	})
	cmd.Flags().Func("log-format", "write the log as `FORMAT`: text or json", into(&logFormat, parseChoice("text", "json")))
	return cmd
}

// parseAddress takes a port alone for one on the loopback.
func parseAddress(s string) (string, error) {
	s, err := parseName(s)
	if _, bad := strconv.ParseUint(s, 10, 16); bad == nil {
		s = "127.0.0.1:" + s
	}
	return s, err
}

// closeInherited closes the descriptors that came through exec, but the
// standard three. Go marks all of its own close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd") // without /proc, the daemon says so itself
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// configure lays flags over the environment.
func configure(flags daemon.Config) (daemon.Config, error) {
	cfg, err := daemon.FromEnv(version())
	cfg.Private, cfg.SSH, cfg.Listen, cfg.TLSCert, cfg.TLSKey = flags.Private, flags.SSH, flags.Listen, flags.TLSCert, flags.TLSKey
	cfg.E2B, cfg.Region = flags.E2B, flags.Region
	f := &cfg.Fleet
	f.Database, f.Store, f.Peer, f.ReportBeforeUpload = cmp.Or(flags.Fleet.Database, f.Database), cmp.Or(flags.Fleet.Store, f.Store), flags.Fleet.Peer, flags.Fleet.ReportBeforeUpload
	return cfg, err
}

// daemonLog also readies the process to be a daemon.
func (a *app) daemonLog(logFormat string) *slog.Logger {
	syscall.Umask(0o077) // the socket's mode is all that guards it
	// A closed standard output must not end it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log := slog.Handler(slog.NewTextHandler(a.stderr, nil))
	if logFormat == "json" {
		log = slog.NewJSONHandler(a.stderr, nil)
	}
	return slog.New(log)
}
