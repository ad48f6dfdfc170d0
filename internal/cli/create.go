package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const emulationNotice = "This machine is emulated in software, which is slow and is no security boundary. Run `ramet doctor` to see why."

func (a *app) spawnCommand() *cobra.Command {
	var req api.SpawnRequest
	cmd := &cobra.Command{
		Use:     "spawn",
		Short:   "Start a machine, and print its branch id",
		Example: "  B=$(ramet spawn --memory 4G --label task=42)",
		Args:    operands(),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, _ []string) error {
			branch, err := a.spawn(ctx, c, req)
			if err != nil {
				return err
			}
			if emulates(ctx, c) {
				a.note("%s", emulationNotice)
			}
			return a.report(branch, branch.ID+"\n")
		}),
	}
	cmd.Flags().Func("image", "start from this `IMAGE`: a tag, an OCI reference, or the path of a layout or a saved image", into(&req.Image, parseName))
	shapeFlags(cmd, &req.Shape)
	branchFlags(cmd, &req.BranchOptions)
	return cmd
}

func sizeFlags(cmd *cobra.Command, s *api.Shape) {
	cmd.Flags().Func("vcpu", "give it `N` vCPUs", into(&s.VCPU, parseCount(api.CodeInvalidShape)))
	cmd.Flags().Func("memory", "`SIZE` of its memory, such as 4G", into(&s.MemoryBytes, parseSize))
	cmd.Flags().Func("disk", "`SIZE` of its disk, such as 20G", into(&s.DiskBytes, parseSize))
}

func shapeFlags(cmd *cobra.Command, s *api.Shape) {
	sizeFlags(cmd, s)
	flags := cmd.Flags()
	flags.Func("max-vcpu", "set a ceiling of `N` vCPUs for it and its descendants", into(&s.MaxVCPU, parseCount(api.CodeInvalidShape)))
	flags.Func("max-memory", "set a ceiling of `SIZE` on its and its descendants' memory", into(&s.MaxMemoryBytes, parseSize))
	flags.BoolVar(&s.Init, "init", false, "run the image's init, such as systemd, as process 1")
	flags.BoolVar(&s.Nested, "nested", false, "give it /dev/kvm")
	flags.BoolVar(&s.Dedicated, "dedicated", false, "give each vCPU a core that no other machine uses")
	flags.BoolVar(&s.GPU, "gpu", false, "experimental: give it a GPU of the host's; its commits then hold the disk only (see docs/gpu.md)")
}

// emulates reports whether the daemon says that it has no hardware
// virtualization. It has no error, which would lose the id of a new branch.
func emulates(ctx context.Context, c *ramet.Client) bool {
	status, err := c.Status(ctx)
	return err == nil && status.Accelerator == api.AcceleratorEmulation
}

func (a *app) forkCommand() *cobra.Command {
	var req api.ForkRequest
	cmd := &cobra.Command{
		Use:     "fork REF",
		Short:   "Start new sandboxes at exactly a commit's state, and print their ids",
		Example: "  ramet fork $B -n 3",
		Args:    operands("REF"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			if req.Name != "" && req.Count > 1 {
				return invalid("%d forks cannot share one name", req.Count).WithHint("Use --label, or fork once for each name.")
			}
			if req.Shape.GPU && req.NoGPU {
				return invalid("--gpu does not go with --no-gpu").WithHint("Leave one of the two out.")
			}
			req.Cold = req.Cold || req.Shape.GPU // only a boot can add a device
			forks, err := c.ForkMany(ctx, args[0], max(req.Count, 1), req.ForkOptions)
			if err != nil {
				return err
			}
			if req.AllowDataLoss {
				if head, err := c.Resolve(ctx, forks[0].Head); err == nil {
					a.note("Booted %s.", head.Commit.Message)
				}
			}
			var ids strings.Builder
			for _, fork := range forks {
				ids.WriteString(fork.ID + "\n")
			}
			return a.report(forks, ids.String())
		}),
	}
	cmd.Flags().FuncP("count", "n", "make `N` forks, all or none (default 1)", into(&req.Count, parseCount(api.CodeInvalidRequest)))
	cmd.Flags().BoolVar(&req.Cold, "cold", false, "boot from the commit's disk, once a copy of the machine has synced it")
	cmd.Flags().BoolVar(&req.AllowDataLoss, "allow-data-loss", false, "with --cold: if this host cannot wake that copy, go on without the unsynced writes")
	shapeFlags(cmd, &req.Shape)
	cmd.Flags().Lookup("gpu").Usage = "experimental: boot from the commit's disk, with a GPU of the host's (see docs/gpu.md)"
	cmd.Flags().BoolVar(&req.NoGPU, "no-gpu", false, "experimental: boot from the commit's disk, without the GPU that it had")
	branchFlags(cmd, &req.BranchOptions)
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var req api.RestoreOptions
	cmd := &cobra.Command{
		Use:     "restore REF",
		Short:   "Start a branch at a commit, in the same sandbox, and print its id",
		Example: "  B=$(ramet restore $B~1 --hibernate $B)",
		Args:    operands("REF"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			branch, err := c.Restore(ctx, args[0], req)
			if err != nil {
				return err
			}
			return a.report(branch, branch.ID+"\n")
		}),
	}
	cmd.Flags().Func("hibernate", "hibernate this `BRANCH` once the new one runs", into(&req.Hibernate, parseName))
	branchFlags(cmd, &req.BranchOptions)
	return cmd
}

func branchFlags(cmd *cobra.Command, opts *api.BranchOptions) {
	cmd.Flags().Func("name", "give it a `NAME` that works wherever its id does", into(&opts.Name, parseName))
	cmd.Flags().Func("label", "set a label, as `K=V` (repeatable)", intoPairs(&opts.Labels))
	cmd.Flags().Func("region", "run it only on hosts with this `LABEL`", into(&opts.Region, parseRegion))
	envFlag(cmd, &opts.Env)
	egressFlags(cmd, &opts.Network)
	limitFlags(cmd, &opts.Policies)
}
