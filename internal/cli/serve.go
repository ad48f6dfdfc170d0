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

// serveOptions is what the flags of `ramet serve` ask for.
type serveOptions struct {
	// flags has only the fields that flags can set. daemonConfig adds the environment's.
	flags     daemon.Config
	announce  bool
	logFormat string
}

const serveHelp = `It serves RAMET_HOME on the home's Unix socket. A home has one daemon, so if the
private daemon is running, run "ramet stop" first. SIGTERM and SIGINT hibernate
every branch before the daemon ends, and so does SIGHUP except under nohup. A
second signal ends it at once. The log goes to standard error. "ramet help
environment" lists the other settings.

An ADDRESS is HOST:PORT, or a port alone for that port on the loopback.

With --listen it serves a team. A TCP listener always needs a key, so whoever
has one from "ramet key create" sets RAMET_URL and RAMET_API_KEY. --e2b uses the
same certificate, orgs, keys and quotas, and --ssh takes the keys of "ramet
ssh-key".

Beyond the loopback, --listen and --e2b need TLS. With --tls the daemon makes
and renews a certificate for the host's name and addresses, localhost, and each
--tls-name. Clients then set RAMET_CA_FILE to a copy of ca.pem in the home,
which is the same on every host of a fleet. For a certificate of your own, give
--tls-cert and --tls-key. Those files are read again every minute, so a renewal
needs no restart.

A proxy that ends TLS in front of the daemon must pass Upgrade on, and must not
buffer streams. Unless the proxy reaches the daemon on the loopback, add
--allow-plaintext. That flag also lets the daemon sign in to Postgres, S3 and
registries without TLS.

Private address ranges are closed to guests unless you give --private.

With --database and --store it is one host of a fleet. The database is Postgres
13 or later, and its user must be allowed to make tables. The bucket must exist,
and its server must honour If-None-Match on a write. Every host needs the same
master key. Give --peer if a firewall lies between the hosts, or if Postgres is
reached through the loopback. By default a commit is reported once it is in S3.
--report local reports it once it is on this host's disk, which is faster, but a
commit that is not uploaded yet is then only on this host. SIGTERM drains a
fleet's host before it leaves.

A region's label is made of letters, digits, dots, underscores and hyphens, in
any case. A host outside a fleet may have one too.`

func (a *app) serveCommand() *cobra.Command {
	opts := serveOptions{logFormat: "text"}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon in the foreground",
		Long:  serveHelp,
		Example: `  ramet serve --listen :7700 --tls
  ramet serve --listen :7700 --tls-cert cert.pem --tls-key key.pem
  ramet serve --listen :7700 --tls --database postgres://ramet@db/ramet --store s3://bucket/ramet`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), opts) },
	}
	cfg := &opts.flags
	flags := cmd.Flags()
	flags.BoolVar(&opts.announce, "announce", false, "print null once the daemon listens, or else its error, as JSON")
	flags.BoolVar(&cfg.Private, "private", false, "let guests reach private ranges, as the private daemon does")
	flags.Func("log-format", "write the log as `FORMAT`: text or json", into(&opts.logFormat, parseChoice("text", "json")))
	flags.Func("listen", "serve the API on this `ADDRESS` too, to callers with a key", into(&cfg.Listen, parseAddress))
	flags.Func("ssh", "serve SSH on this `ADDRESS` too, such as 0.0.0.0:2222", into(&cfg.SSH, parseAddress))
	flags.Func("e2b", "serve E2B's protocol on this `ADDRESS` too", into(&cfg.E2B, parseAddress))
	flags.BoolVar(&cfg.TLS.On, "tls", false, "use TLS for --listen and --e2b, with a certificate that Ramet makes")
	flags.Func("tls-name", "like --tls, and put this DNS `NAME` or IP address in the certificate too (repeatable)", func(text string) error {
		name, err := parseName(text)
		cfg.TLS.Names = append(cfg.TLS.Names, name)
		return err
	})
	flags.Func("tls-cert", "use TLS for --listen and --e2b, with the certificate chain in this PEM `FILE`",
		into(&cfg.TLS.CertFile, parseText))
	flags.Func("tls-key", "the PEM `FILE` with the certificate's key", into(&cfg.TLS.KeyFile, parseText))
	flags.Func("region", "give the host this `LABEL`, for spawn --region", into(&cfg.Region, parseRegion))
	fleetServiceFlags(cmd, &cfg.Fleet)
	flags.Func("peer", "serve the fleet's other hosts on this `ADDRESS` (default any port of the address that reaches Postgres)",
		into(&cfg.Fleet.Peer, parseAddress))
	flags.Func("report", "`WHEN` a fleet reports a commit: uploaded or local (default uploaded)", func(text string) error {
		when, err := parseChoice("uploaded", "local")(text)
		cfg.Fleet.ReportBeforeUpload = when == "local"
		return err
	})
	return cmd
}

// stopSignals returns the signals at which a server stops in order. The end of its terminal is one of
// them, unless the server was started with nohup.
func stopSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

func (a *app) serve(ctx context.Context, opts serveOptions) error {
	ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
	defer stop()
	// After the first signal the handlers are removed, so a second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	opened := func(error) {}
	if opts.announce {
		// What the starter left open, such as a pipe that a script waits on, must not stay open for the
		// daemon's life.
		closeInherited()
		opened = a.announce
	}
	cfg, err := daemonConfig(opts.flags)
	if err != nil {
		opened(err)
		return err
	}
	cfg.StartedOnDemand = opts.announce && opts.flags.Fleet.Database == ""
	cfg.Backend = a.backend

	// The mode of the socket's file is all that keeps other users from acting as the operator.
	syscall.Umask(0o077)
	// While SIGPIPE is caught, a write to a closed standard output fails and does not end the daemon.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return daemon.Run(ctx, cfg, a.newDaemonLog(opts.logFormat), opened)
}

// announce tells the program that started the daemon how the start went. It prints one line of JSON:
// null, or the error.
func (a *app) announce(err error) {
	var failure *api.Error
	if err != nil {
		failure = asAPIError(err, api.CodeInternal)
	}
	// The starter may have left already.
	_ = jsonLines(a.stdout).Encode(failure)
}

func (a *app) newDaemonLog(format string) *slog.Logger {
	if format == "json" {
		return slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(a.stderr, nil))
}

// parseAddress reads HOST:PORT. A port alone stands for that port on the loopback.
func parseAddress(s string) (string, error) {
	s, err := parseName(s)
	if err != nil {
		return "", err
	}
	if _, err := strconv.ParseUint(s, 10, 16); err == nil {
		return "127.0.0.1:" + s, nil
	}
	return s, nil
}

// closeInherited closes the descriptors that this process inherited, except for the standard three.
// Go marks all of its own as close-on-exec, so any other descriptor was inherited.
func closeInherited() {
	// If /proc is missing, the daemon fails later with a better message.
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= unix.Stderr {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// daemonConfig returns the environment's settings, with those that flags gave laid over them.
func daemonConfig(flags daemon.Config) (daemon.Config, error) {
	cfg, err := daemon.FromEnv(version())
	if err != nil {
		return cfg, err
	}
	cfg.Private = flags.Private
	cfg.Listen = flags.Listen
	cfg.SSH = flags.SSH
	cfg.E2B = flags.E2B
	cfg.TLS = flags.TLS
	cfg.Region = flags.Region
	cfg.Fleet.Database = cmp.Or(flags.Fleet.Database, cfg.Fleet.Database)
	cfg.Fleet.Store = cmp.Or(flags.Fleet.Store, cfg.Fleet.Store)
	cfg.Fleet.Peer = flags.Fleet.Peer
	cfg.Fleet.ReportBeforeUpload = flags.Fleet.ReportBeforeUpload
	return cfg, nil
}
