package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const severalBranchesHelp = `Given several branches, or --label for all branches that have those labels, it
tries each branch and reports every failure. With --json it prints the branch,
or for several a list, or the last error if any failed.`

const suspendHelp = `The vCPUs stop, and the VM stays in the host's memory, so it still counts
against quotas and usage. Open connections last. The next use of the branch
wakes it.`

const resumeHelp = `You seldom need this, since any command that needs a machine wakes its branch.`

const hibernateHelp = `The guest's programs are not told, and they carry on at the next use of the
branch. So does a command that is running, which "ramet attach" then reaches.
Open connections are reset.`

const releaseHelp = `Work that is not yet committed is committed first. A guest that hangs is
released as it was last saved. Forks and tags keep the history that they need,
and collection frees the rest. Until then, the branch's head, which "ramet show"
gives, can still be forked.`

func (a *app) suspendCommand() *cobra.Command {
	return a.lifecycleCommand("suspend", "Pause branches and keep their VMs resident", suspendHelp, (*ramet.Client).Suspend)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.lifecycleCommand("resume", "Wake suspended or hibernated branches", resumeHelp, (*ramet.Client).Resume)
}

func (a *app) hibernateCommand() *cobra.Command {
	cmd := a.lifecycleCommand("hibernate", "Commit branches and free their VMs", hibernateHelp, (*ramet.Client).Hibernate)
	cmd.Aliases = []string{"sleep"}
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	cmd := a.lifecycleCommand("release", "Destroy branches", releaseHelp, (*ramet.Client).Release)
	cmd.Aliases = []string{"delete"}
	return cmd
}

// stateChange is a method of the client that puts a branch in another state.
type stateChange func(client *ramet.Client, ctx context.Context, branch ramet.Ref) (api.Branch, error)

// lifecycleCommand makes a command that applies a change to the named branches, or to all with some
// labels.
func (a *app) lifecycleCommand(name, short, long string, change stateChange) *cobra.Command {
	var labels map[string]string
	cmd := &cobra.Command{
		Use:   name + " BRANCH... | --label K=V",
		Short: short,
		Long:  long + "\n\n" + severalBranchesHelp,
		Args: func(cmd *cobra.Command, args []string) error {
			if labels != nil {
				return operands()(cmd, args)
			}
			return operands("BRANCH...")(cmd, args)
		},
		RunE: withClient(func(ctx context.Context, client *ramet.Client, branches []string) error {
			if labels != nil {
				found, err := client.ListBranches(ctx, ramet.Filter{Labels: labels})
				if err != nil {
					return err
				}
				for _, branch := range found {
					branches = append(branches, branch.ID)
				}
				a.note("%s", formatCount(len(branches), "branch has those labels.", "branches have those labels."))
			}
			changed, err := a.changeEach(ctx, client, branches, change)
			if err != nil {
				return err
			}
			if len(changed) == 1 && labels == nil {
				return a.report(changed[0], "")
			}
			return a.report(changed, "")
		}),
	}
	cmd.Flags().Func("label", "take every branch with this label, as `K=V` (repeatable)", intoPairs(&labels))
	return cmd
}

// changeEach applies a change to every branch, even after a failure. It returns the last failure, and
// prints the earlier ones itself.
func (a *app) changeEach(
	ctx context.Context, client *ramet.Client, branches []string, change stateChange,
) (changed []api.Branch, lastErr error) {
	for _, ref := range branches {
		branch, err := change(client, ctx, ref)
		if err == nil {
			changed = append(changed, branch)
			continue
		}
		if lastErr != nil {
			a.printError(lastErr)
		}
		lastErr = err
	}
	return changed, lastErr
}

const resizeHelp = `The machine's programs keep running, and the resize is a commit. A machine can
only grow, and its vCPUs and memory only up to the ceilings that it was booted
with. Added memory is rounded up to a multiple of 128 MiB. For a smaller
machine, use "ramet fork --cold".

/dev/shm and the kernel's limits grow with the memory, unless you have set them.

It prints the new shape, or with --json the branch.`

func (a *app) resizeCommand() *cobra.Command {
	var shape api.Shape
	cmd := &cobra.Command{
		Use:     "resize BRANCH",
		Short:   "Add vCPUs, memory or disk to a running machine",
		Long:    resizeHelp,
		Example: "  ramet resize dev --vcpu 4 --memory 8G",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			req := api.ResizeRequest{VCPU: shape.VCPU, MemoryBytes: shape.MemoryBytes, DiskBytes: shape.DiskBytes}
			branch, err := client.Resize(ctx, args[0], req)
			if err != nil {
				return err
			}
			return a.report(branch, formatShape(branch.Shape)+"\n")
		}),
	}
	sizeFlags(cmd, &shape)
	return cmd
}
