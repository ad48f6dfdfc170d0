package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/bench"
	"github.com/ramet-vm/ramet/internal/daemon"
)

func (a *app) benchCommand() *cobra.Command {
	var check bool
	cfg := bench.Config{Spawn: a.spawn, Bytes: 128 << 20, Store: 10 << 30}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure commits and forks, beside the VMM's stock snapshots",
		Long: `Measure commits and forks on this host, beside stock full snapshots of the same
guest. It uses a daemon of its own, and leaves your branches alone. Run nothing
else meanwhile. All of it takes about 20 minutes and 10 GiB of memory.`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.Depth < 1 || cfg.Rounds < 1 {
				return invalid("--depth is %d and --rounds is %d", cfg.Depth, cfg.Rounds).WithHint("Each must be at least 1.")
			}
			if cfg.Bytes &^= 1<<20 - 1; cfg.Bytes == 0 || cfg.Bytes > 384<<20 {
				return invalid("--transfer is out of range").WithHint("Use 1M to 384M.")
			}
			if cfg.Store &^= 1<<20 - 1; cfg.Store == 0 || cfg.Store > 500<<30 || cfg.Crowd < 1 || cfg.Crowd > 256 {
				return invalid("--store or --crowd is out of range").WithHint("Store 1M to 500G, and use 1 to 256 machines.")
			}
			for i, part := range cfg.Parts {
				if cfg.Parts[i], err = parseChoice(bench.Parts...)(part); err != nil {
					return invalid("--only %s: %v", part, err).WithHint("Choose from: %s.", strings.Join(bench.Parts, ", "))
				}
			}
			if cfg.Daemon, err = daemon.FromEnv(version()); err != nil {
				return err
			}
			if f := cfg.Daemon.Fleet; (f.Database == "" || f.Store == "") && (slices.Contains(cfg.Parts, "fleet") || f.Database+f.Store != "") {
				return invalid("the part fleet needs RAMET_DATABASE and RAMET_STORE").WithHint("Set both, or run `make bench-fleet`, which starts its own.")
			} else if f.Database == "" && len(cfg.Parts) == 0 {
				a.note("The part fleet is left out, without RAMET_DATABASE and RAMET_STORE.")
			}
			if err := errors.Join(os.Unsetenv("RAMET_DATABASE"), os.Unsetenv("RAMET_STORE")); err != nil { // the other parts measure a host by itself
				return err
			}
			if cfg.Binary, err = os.Executable(); err != nil {
				return fmt.Errorf("find this program: %w", err)
			}
			// These end the run and not the process, which has a daemon to remove.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			progress := a.newProgress()
			cfg.Progress = progress.show
			report, err := bench.Run(ctx, cfg)
			if progress.clear(); ctx.Err() != nil {
				return api.Errorf(api.CodeInterrupted, "the benchmark was interrupted").WithHint("Run `ramet bench` to start again.")
			}
			if err == nil {
				err = a.report(report, a.benchText(report))
			}
			for _, target := range report.Targets {
				if err == nil && check && !target.Met {
					a.note("The target %s was missed.", target.Name)
					return exitCode(exitFailed)
				}
			}
			return err
		},
	}
	cmd.Flags().IntVar(&cfg.Depth, "depth", 1000, "how many commits to make, and so the depth of the deep forks")
	cmd.Flags().IntVar(&cfg.Rounds, "rounds", 20, "how many times to measure all else")
	cmd.Flags().Func("transfer", "move this `SIZE` to measure the disk and the network (default 128M)", into(&cfg.Bytes, parseSize))
	cmd.Flags().IntVar(&cfg.Crowd, "crowd", 100, "how many machines to run at once")
	cmd.Flags().Func("store", "store this `SIZE` of pages to measure the daemon's memory (default 10G)", into(&cfg.Store, parseSize))
	cmd.Flags().StringSliceVar(&cfg.Parts, "only", nil, "measure only these `PARTS`: "+strings.Join(bench.Parts, ", "))
	cmd.Flags().BoolVar(&check, "check", false, "exit with 1 if a target is missed")
	return cmd
}

func (a *app) benchText(r bench.Report) string {
	var measures, targets [][]string
	for _, m := range r.Measures {
		measures = append(measures, []string{m.Title, formatFigure(m.P50, m.Unit), formatFigure(m.P99, m.Unit), strconv.Itoa(m.Samples)})
	}
	for _, t := range r.Targets {
		verdict := "MISSED"
		if t.Met {
			verdict = "met"
		}
		bound := "at most "
		if t.AtLeast {
			bound = "at least "
		}
		targets = append(targets, []string{t.Title, formatFigure(t.Value, t.Unit), bound + formatFigure(t.Limit, t.Unit), verdict})
	}
	fp := r.Fingerprint
	return a.style.fields(
		"host", fmt.Sprintf("%s %s, accelerator %s, Linux %s, %s", fp.VMM, fp.Version, fp.Accelerator, fp.HostKernel, formatCount(r.Cores, "core", "cores")),
		"guest", formatShape(r.Shape),
		"depth", strconv.Itoa(r.Depth),
	) + "\n" + a.style.table([]string{"MEASURE", "P50", "P99", "SAMPLES"}, measures) +
		"\n" + a.style.table([]string{"TARGET", "IS", "MUST BE", ""}, targets)
}

func formatFigure(value float64, unit bench.Unit) string {
	switch {
	case unit == bench.Millis:
		return formatMillis(value)
	case unit == bench.Bytes:
		return formatSize(int64(value))
	case unit == bench.Rate:
		return formatSize(int64(value)) + "/s"
	case unit == bench.Cores:
		return fmt.Sprintf("%.2g%% of a core", 100*value)
	case unit == bench.Count:
		return strconv.FormatFloat(math.Round(10*value)/10, 'f', -1, 64)
	case value < 0.5:
		return fmt.Sprintf("1/%.1f", 1/value)
	}
	return fmt.Sprintf("%.2f", value)
}
