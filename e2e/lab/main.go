// Lab runs the tests that need KVM on a host that has none. It boots an emulated
// machine whose CPU offers AMD-V, and runs them in there. docs/internals/lab.md describes it.
//
// Start with run. kit.go builds what the machine boots from, and host.go boots it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/ramet-vm/ramet/internal/daemon"
)

var (
	pattern = flag.String("run", "", "run only the tests that match this regular expression")
	heavy   = flag.Bool("heavy", false, "run the tests that are too slow to run every time, too")
	only    = flag.String("vmm", "", "run only qemu, only firecracker, or only the Firecracker at this path")
)

// vmm is a VMM to test, with the environment that selects it. The lab boots once for each.
type vmm struct {
	name string
	env  []string
}

// suite is one run of a test program in the lab.
type suite struct {
	title, program string
	args           []string
	// withoutRoot runs the program as an ordinary user.
	withoutRoot bool
	// before is a shell line that root runs first, or empty.
	before string
	// tests is a pattern that a test must match besides that of -run. If it is empty, all tests match.
	tests string
}

// prebuilt has a suite use the programs that were built outside the lab.
var prebuilt = []string{"-bin=/lab"}

var suites = []suite{
	{title: "jail", program: "jail.test"},
	{title: "contract", program: "contract.test", args: append(prebuilt, "-store=/lab/store")},
	{title: "end to end", program: "e2e.test", args: append(prebuilt, "-card="+card)},
	{
		title:       "end to end, without root",
		program:     "e2e.test",
		args:        prebuilt,
		withoutRoot: true,
		tests:       "TestDemo|TestAVMM|TestAnImageFromAFile",
	},
	{
		title:       "end to end, without namespaces",
		program:     "e2e.test",
		args:        prebuilt,
		withoutRoot: true,
		tests:       "TestAForkHasAll|StartedAhead",
		before:      "sysctl user.max_user_namespaces=0",
	},
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	cfg, err := daemon.FromEnv("lab")
	if err != nil {
		return err
	}
	vmms := choose(cfg.Firecrackers)
	if len(vmms) == 0 {
		return fmt.Errorf("-vmm is %q, which is neither qemu nor in RAMET_FIRECRACKER", *only)
	}
	dir, err := os.MkdirTemp("", "ramet-lab-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	k, err := pack(ctx, cfg, dir)
	if err != nil {
		return err
	}
	summary := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, v := range vmms {
		err = errors.Join(err, k.test(ctx, v, summary))
	}
	if len(cfg.Firecrackers) == 0 {
		_, _ = fmt.Fprintln(summary, "Firecracker was SKIPPED: RAMET_FIRECRACKER names none.")
	} else if *only == "qemu" {
		_, _ = fmt.Fprintln(summary, "Firecracker was SKIPPED: only QEMU was asked for.")
	}
	fmt.Println("\n== Summary")
	return errors.Join(err, summary.Flush())
}

// choose returns the VMMs that -vmm asks for. Each Firecracker gets a run in which it is first in
// RAMET_FIRECRACKER, with the other Firecrackers after it.
func choose(firecrackers []string) (vmms []vmm) {
	if *only == "" || *only == "qemu" {
		vmms = append(vmms, vmm{"qemu", []string{"RAMET_DRIVER=qemu", "RAMET_ACCEL=kvm"}})
	}
	var inside []string
	for i := range firecrackers {
		inside = append(inside, filepath.Join("/lab", firecrackerDir(i), "firecracker"))
	}
	for i, path := range firecrackers {
		if *only == "" || *only == "firecracker" || *only == path {
			list := strings.Join(slices.Concat(inside[i:], inside[:i]), ":")
			vmms = append(vmms, vmm{path, []string{"RAMET_DRIVER=firecracker", "RAMET_FIRECRACKER=" + list}})
		}
	}
	return vmms
}

// test boots the lab, runs every suite on one VMM, and adds a line for each suite to summary.
func (k *kit) test(ctx context.Context, v vmm, summary *tabwriter.Writer) error {
	h, err := k.boot(ctx)
	if err != nil {
		return fmt.Errorf("boot: %w", err)
	}
	defer h.close()
	ran := false
	for _, s := range suites {
		tests, listErr := k.list(ctx, s)
		err = errors.Join(err, listErr)
		if tests == "" {
			continue
		}
		ran = true
		err = errors.Join(err, h.runSuite(v, s, tests, summary))
	}
	if !ran && err == nil {
		return fmt.Errorf("no test matches %q", *pattern)
	}
	return err
}

// runSuite runs the suite's tests that match a pattern, and adds the outcome to summary.
func (h *host) runSuite(v vmm, s suite, tests string, summary *tabwriter.Writer) error {
	fmt.Printf("\n== %s: %s\n", v.name, s.title)
	start := time.Now()
	printed, err := h.run(v.env, s.commandLine(tests)...)
	verdict := "ok"
	if err != nil {
		verdict = "FAILED"
		err = fmt.Errorf("%s: %s: %w", v.name, s.title, err)
	}
	count := func(word string) int { return strings.Count(printed, "\n--- "+word+": ") }
	_, _ = fmt.Fprintf(summary, "%s\t%s\t%s\t%d passed\t%d failed\t%d skipped\t%s\n",
		v.name, s.title, verdict, count("PASS"), count("FAIL"), count("SKIP"), time.Since(start).Round(time.Second))
	return err
}

// commandLine returns the command that runs the suite's tests that match a pattern, inside the lab.
func (s suite) commandLine(tests string) []string {
	const script = `cd /tmp; export HOME=/tmp/$(id -u) RAMET_TEST_ALL=1; /lab/ramet doctor && /lab/"$0" "$@"`
	argv := []string{
		"bash", "-c", script, s.program,
		"-test.v", "-test.timeout=2h", "-test.run=" + tests, fmt.Sprint("-test.short=", !*heavy),
	}
	argv = append(argv, s.args...)
	if s.withoutRoot {
		argv = append([]string{"setpriv", "--reuid=lab", "--regid=lab", "--init-groups"}, argv...)
	}
	if s.before != "" {
		argv = append([]string{"bash", "-c", s.before + ` && exec "$@"`, "before"}, argv...)
	}
	return argv
}
