package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/bench"
	"github.com/ramet-vm/ramet/internal/daemon"
)

const (
	defaultBenchTransfer = 128 * units.MiB
	maxBenchTransfer     = 384 * units.MiB
	defaultBenchStore    = 10 * units.GiB
	maxBenchStore        = 500 * units.GiB
	defaultBenchVolume   = 5 * units.GiB
	maxBenchCrowd        = 256
)

const benchHelp = `It measures commits, forks, diffs, memory, disk and network on this host, beside
stock full snapshots of the same guest. It uses a daemon of its own, and leaves
your branches alone. Run nothing else meanwhile. All of it takes about 25
minutes and 10 GiB of memory.

The part named fleet needs RAMET_DATABASE and RAMET_STORE, and is left out
without them. The part named sync needs rsync and ssh. With --json it prints the
benchmark.`

func (a *app) benchCommand() *cobra.Command {
	var checkTargets bool
	cfg := bench.Config{Spawn: a.spawn, Bytes: defaultBenchTransfer, Store: defaultBenchStore, Volume: defaultBenchVolume}
	cmd := &cobra.Command{
		Use:     "bench",
		Short:   "Measure commits and forks, beside the VMM's stock snapshots",
		Long:    benchHelp,
		Example: "  ramet bench --only commits,starts --depth 100",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := normalizeBenchFlags(&cfg); err != nil {
				return err
			}
			if err := a.configureBenchHost(&cfg); err != nil {
				return err
			}
			return a.runBench(cmd.Context(), cfg, checkTargets)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&cfg.Depth, "depth", 1000, "how many commits to make, which is also the depth of the deep forks")
	flags.IntVar(&cfg.Rounds, "rounds", 20, "how many times to measure everything else")
	flags.IntVar(&cfg.Crowd, "crowd", 100, "how many machines to run at once")
	flags.IntVar(&cfg.SyncFiles, "sync-files", 50_000, "how many files the folder has in which one is changed and synced")
	flags.Func("transfer", "move this `SIZE` to measure the disk and the network (default 128M)", into(&cfg.Bytes, parseSize))
	flags.Func("store", "store this `SIZE` of pages to measure the daemon's memory (default 10G)", into(&cfg.Store, parseSize))
	flags.Func("volume", "attach a large volume of this `SIZE` (default 5G)", into(&cfg.Volume, parseSize))
	flags.StringSliceVar(&cfg.Parts, "only", nil, "measure only these `PARTS`: "+strings.Join(bench.Parts, ", "))
	flags.BoolVar(&checkTargets, "check", false, "exit with 1 if a target is missed")
	return cmd
}

// normalizeBenchFlags rounds the sizes down to whole MiB, and refuses values that are out of range.
func normalizeBenchFlags(cfg *bench.Config) error {
	if cfg.Depth < 1 || cfg.Rounds < 1 {
		return invalid("--depth is %d and --rounds is %d", cfg.Depth, cfg.Rounds).WithHint("Each must be at least 1.")
	}
	if cfg.SyncFiles < 1 {
		return invalid("--sync-files is %d", cfg.SyncFiles).WithHint("It must be at least 1.")
	}
	cfg.Bytes -= cfg.Bytes % units.MiB
	if cfg.Bytes == 0 || cfg.Bytes > maxBenchTransfer {
		return invalid("--transfer is out of range").WithHint("Use 1M to %dM.", maxBenchTransfer/units.MiB)
	}
	cfg.Store -= cfg.Store % units.MiB
	if cfg.Store == 0 || cfg.Store > maxBenchStore || cfg.Crowd < 1 || cfg.Crowd > maxBenchCrowd {
		return invalid("--store or --crowd is out of range").
			WithHint("Store 1M to %dG, and use 1 to %d machines.", maxBenchStore/units.GiB, maxBenchCrowd)
	}
	cfg.Volume -= cfg.Volume % units.MiB
	if cfg.Volume == 0 || cfg.Volume > maxBenchStore {
		return invalid("--volume is out of range").WithHint("Use 1M to %dG.", maxBenchStore/units.GiB)
	}
	for i, text := range cfg.Parts {
		part, err := parseChoice(bench.Parts...)(text)
		if err != nil {
			return invalid("--only %s: %v", text, err).WithHint("Choose from: %s.", strings.Join(bench.Parts, ", "))
		}
		cfg.Parts[i] = part
	}
	return nil
}

// configureBenchHost adds the settings of the environment, and this program's path, to cfg.
func (a *app) configureBenchHost(cfg *bench.Config) (err error) {
	if cfg.Daemon, err = daemon.FromEnv(version()); err != nil {
		return err
	}
	hasDatabase, hasStore := cfg.Daemon.Fleet.Database != "", cfg.Daemon.Fleet.Store != ""
	if hasDatabase != hasStore || !hasDatabase && slices.Contains(cfg.Parts, "fleet") {
		return invalid("the part fleet needs RAMET_DATABASE and RAMET_STORE").
			WithHint("Set both, or run `make bench-fleet`, which starts its own.")
	}
	if !hasDatabase && len(cfg.Parts) == 0 {
		a.note("The part fleet is left out, without RAMET_DATABASE and RAMET_STORE.")
	}
	// The other parts measure a standalone host, whose daemon must not inherit these variables.
	if err := errors.Join(os.Unsetenv("RAMET_DATABASE"), os.Unsetenv("RAMET_STORE")); err != nil {
		return err
	}
	if cfg.Binary, err = os.Executable(); err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	return nil
}

func (a *app) runBench(ctx context.Context, cfg bench.Config, checkTargets bool) error {
	// A signal ends the run but not the process, which still has to remove its daemon.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	progress := a.newProgress()
	cfg.Progress = progress.show
	report, err := bench.Run(ctx, cfg)
	progress.clear()
	if ctx.Err() != nil {
		return api.Errorf(api.CodeInterrupted, "the benchmark was interrupted").WithHint("Run `ramet bench` to start again.")
	}
	if err != nil {
		return err
	}
	if err := a.report(report, a.formatBench(report)); err != nil {
		return err
	}
	for _, target := range report.Targets {
		if checkTargets && !target.Met {
			a.note("The target %s was missed.", target.Name)
			return exitCode(exitFailed)
		}
	}
	return nil
}

func (a *app) formatBench(report bench.Report) string {
	fingerprint := report.Fingerprint
	host := fmt.Sprintf("%s %s, accelerator %s, Linux %s, %s", fingerprint.VMM, fingerprint.Version,
		fingerprint.Accelerator, fingerprint.HostKernel, formatCount(report.Cores, "core", "cores"))
	setup := a.style.fields("host", host, "guest", formatShape(report.Shape), "depth", strconv.Itoa(report.Depth))
	measures := a.style.table([]string{"MEASURE", "P50", "P99", "SAMPLES"}, rowsOf(report.Measures, measureRow))
	targets := a.style.table([]string{"TARGET", "IS", "MUST BE", ""}, rowsOf(report.Targets, targetRow))
	return setup + "\n" + measures + "\n" + targets
}

func measureRow(measure bench.Measure) []string {
	return []string{
		measure.Title, formatFigure(measure.P50, measure.Unit), formatFigure(measure.P99, measure.Unit),
		strconv.Itoa(measure.Samples),
	}
}

func targetRow(target bench.Target) []string {
	verdict := "MISSED"
	if target.Met {
		verdict = "met"
	}
	bound := "at most "
	if target.AtLeast {
		bound = "at least "
	}
	return []string{target.Title, formatFigure(target.Value, target.Unit), bound + formatFigure(target.Limit, target.Unit), verdict}
}

func formatFigure(value float64, unit bench.Unit) string {
	switch unit {
	case bench.Millis:
		return formatMillis(value)
	case bench.Bytes:
		return formatSize(int64(value))
	case bench.Rate:
		return formatSize(int64(value)) + "/s"
	case bench.Cores:
		return fmt.Sprintf("%.2g%% of a core", 100*value)
	case bench.Count:
		return strconv.FormatFloat(math.Round(10*value)/10, 'f', -1, 64)
	default:
		return formatRatio(value)
	}
}

// formatRatio writes a ratio below one half as a fraction, such as 1/12.5, which is easier to read.
func formatRatio(ratio float64) string {
	if ratio < 0.5 {
		return fmt.Sprintf("1/%.1f", 1/ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}
