package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const emulationNotice = "This machine is emulated in software, which is slow and is no security boundary. " +
	"Run `ramet doctor` to see why."

const startedNotice = "The image's service was already running, so only commands get the variables of --env. " +
	"To start the service with them, add --start."

const spawnHelp = `The first spawn on a host builds the default image, which takes minutes. An
image is booted once for each shape, and later spawns are forks of that boot. A
spawn that the host or the org's quota cannot hold is refused at once.

--image looks for its value in this order:

- The path of an archive or an OCI layout, or - for standard input, which is
  stored as by "ramet image load".
- "default", which is Debian, or "default+user", in which commands run as the
  account "user", with sudo.
- A tag. The machine is a fork of the tag's commit, without the labels. If you
  ask for another shape, it is a cold fork.
- The name or the id of a stored image.
- "desktop", which has a screen and a browser for "ramet desktop".
- "docker", which has Docker running, with Compose and Buildx.
- An OCI reference, which is pulled and stored. See "ramet image --help".

--start runs the image's ENTRYPOINT and CMD with the variables of --env, waits
until that service is ready, and commits it running. Ready means that the
HEALTHCHECK passes, or without one that a TCP port of EXPOSE is open and the
service has settled. If it exits or does not get ready, the spawn fails with its
last output. The output is in the machine's /var/log/ramet-service.log. Every
later boot of the machine starts the service again.

Only the memory and disk that a guest uses take space on the host.
"ramet resize" can add vCPUs and memory up to ceilings that are fixed at the
boot. They are four times the size, unless --max-vcpu and --max-memory say
otherwise. High ceilings slow forks a little.

Forks inherit these four features:

- --init runs the image's /sbin/init, which in the default image is systemd.
  Commands still start from Ramet's agent, outside any login session.
- --nested runs the machine on QEMU, and its commits hold the VMs inside it.
  With KVM, the host's module needs nested=1.
- --dedicated keeps the daemon's other machines off the machine's cores. One
  core of the host always stays shared, and the host's other programs are not
  moved.
- --gpu lends the machine one of the GPUs in RAMET_GPUS. Its commits then hold
  only the disk, and log and show mark them "disk only".

A name stays with its branch until the release, and is never inherited. The
region is inherited. --allow without --network means --network allowlist.
"ramet network --help" describes the rules, and "ramet set --help" describes
--idle, --expire, --keep-last and --keep-for.

With --json it prints the branch.`

func (a *app) spawnCommand() *cobra.Command {
	var req api.SpawnRequest
	cmd := &cobra.Command{
		Use:   "spawn",
		Short: "Start a machine, and print its branch id",
		Long:  spawnHelp,
		Example: `  B=$(ramet spawn --memory 4G --label task=42)
  ramet spawn --name dev --image python:3.13-slim --allow '*.example.com:443'
  ramet spawn --name db --image postgres:17 --start --env POSTGRES_PASSWORD=test`,
		Args: operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			branch, err := a.spawn(ctx, client, req)
			if err != nil {
				return err
			}
			if usesEmulation(ctx, client) {
				a.note("%s", emulationNotice)
			}
			if serviceMissesEnv(ctx, client, req) {
				a.note("%s", startedNotice)
			}
			return a.report(branch, branch.ID+"\n")
		}),
	}
	cmd.Flags().Func("image", "start from this `IMAGE`: a tag, an OCI reference, or the path of a layout or a saved image",
		into(&req.Image, parseName))
	cmd.Flags().BoolVar(&req.Start, "start", false, "run the image's command, and return once it is ready")
	volumeFlag(cmd, &req.Volumes)
	shapeFlags(cmd, &req.Shape)
	branchFlags(cmd, &req.BranchOptions)
	return cmd
}

// spawn makes a branch and, if that is slow, shows what the daemon is preparing.
func (a *app) spawn(ctx context.Context, client *ramet.Client, req api.SpawnRequest) (api.Branch, error) {
	stopShowing := a.showTasks(ctx, client)
	defer stopShowing()
	if err := a.prepareImage(ctx, client, &req); err != nil {
		return api.Branch{}, err
	}
	return client.Spawn(ctx, req)
}

// serviceMissesEnv reports whether a spawn's service was started before it could get the spawn's
// variables. A tag, or an image that cannot be looked up, counts as having no service.
func serviceMissesEnv(ctx context.Context, client *ramet.Client, req api.SpawnRequest) bool {
	// A machine with a GPU boots, and starts its service itself.
	if len(req.Env) == 0 || req.Image == "" || req.Start || req.Shape.GPU {
		return false
	}
	image, err := client.GetImage(ctx, req.Image)
	return err == nil && image.Started
}

// usesEmulation reports whether the daemon says that it has no hardware virtualization. It ignores a
// failure to ask, which must not keep a new branch's id from being printed.
func usesEmulation(ctx context.Context, client *ramet.Client) bool {
	status, err := client.Status(ctx)
	return err == nil && status.Accelerator == api.AcceleratorEmulation
}

const forkHelp = `A fork has the commit's memory, disk and running programs. It inherits the
shape, variables, labels, egress rules, region, idle time, retention and output,
but not the name, the expiry or the published ports. Connections that were open
are reset. Any of --network, --allow and --deny replaces all of the inherited
rules, and --allow without --network means --network allowlist.

--cold boots a new machine from the commit's disk instead. Use it to move to
another VMM, version or CPU, or to change the shape: a cold fork takes all of
spawn's flags for the shape, but cannot shrink the disk. Running programs and
files on tmpfs are lost. To keep the writes that the guest never synced, Ramet
first wakes a throwaway copy of the machine and syncs it. If that copy cannot be
woken or hangs, the fork fails with data_loss, and --allow-data-loss then boots
the disk as after a power cut.

--gpu implies --cold. --no-gpu boots from the disk of a commit that had a GPU.

The ids are printed one on each line. With --json it prints a list of branches.`

func (a *app) forkCommand() *cobra.Command {
	var req api.ForkRequest
	cmd := &cobra.Command{
		Use:   "fork REF",
		Short: "Start new sandboxes at exactly a commit's state, and print their ids",
		Long:  forkHelp,
		Example: `  ramet fork dev -n 3
  ramet fork dev --cold --vcpu 1 --memory 1G`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.fork(ctx, client, args[0], req)
		}),
	}
	flags := cmd.Flags()
	flags.FuncP("count", "n", "make `N` forks, all or none (default 1)", into(&req.Count, parseCount(api.CodeInvalidRequest)))
	flags.BoolVar(&req.Cold, "cold", false, "boot from the commit's disk, once a copy of the machine has synced it")
	flags.BoolVar(&req.AllowDataLoss, "allow-data-loss", false,
		"with --cold, go on without the unsynced writes if no copy can sync them")
	shapeFlags(cmd, &req.Shape)
	flags.Lookup("gpu").Usage = "experimental: boot from the commit's disk, with one of the host's GPUs"
	flags.BoolVar(&req.NoGPU, "no-gpu", false, "experimental: boot from the commit's disk, without the GPU that it had")
	branchFlags(cmd, &req.BranchOptions)
	return cmd
}

func (a *app) fork(ctx context.Context, client *ramet.Client, ref string, req api.ForkRequest) error {
	if req.Name != "" && req.Count > 1 {
		return invalid("%d forks cannot share one name", req.Count).WithHint("Use --label, or fork once for each name.")
	}
	if req.Shape.GPU && req.NoGPU {
		return invalid("--gpu does not go with --no-gpu").WithHint("Leave one of the two out.")
	}
	// Only a boot can add a device.
	req.Cold = req.Cold || req.Shape.GPU
	forks, err := client.ForkMany(ctx, ref, max(req.Count, 1), req.ForkOptions)
	if err != nil {
		return err
	}
	if req.AllowDataLoss {
		// The message of the boot's commit says whether any writes were lost.
		if head, err := client.Resolve(ctx, forks[0].Head); err == nil {
			a.note("Booted %s.", head.Commit.Message)
		}
	}
	var ids strings.Builder
	for _, fork := range forks {
		ids.WriteString(fork.ID + "\n")
	}
	return a.report(forks, ids.String())
}

const restoreHelp = `The branch that made the commit is left as it is, unless --hibernate names it.
The new branch inherits what a fork would. If REF starts from a commit's id or a
tag, the branch of --hibernate gives the new one its settings and its sandbox.
Any of --network, --allow and --deny replaces all of the inherited rules.

With --json it prints the branch.`

func (a *app) restoreCommand() *cobra.Command {
	var opts api.RestoreOptions
	cmd := &cobra.Command{
		Use:     "restore REF",
		Short:   "Start a branch at a commit, in the same sandbox, and print its id",
		Long:    restoreHelp,
		Example: "  B=$(ramet restore $B~1 --hibernate $B)",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			branch, err := client.Restore(ctx, args[0], opts)
			if err != nil {
				return err
			}
			return a.report(branch, branch.ID+"\n")
		}),
	}
	cmd.Flags().Func("hibernate", "hibernate this `BRANCH` once the new one runs", into(&opts.Hibernate, parseName))
	branchFlags(cmd, &opts.BranchOptions)
	return cmd
}

// sizeFlags adds the flags for the parts of a shape that a resize can change.
func sizeFlags(cmd *cobra.Command, shape *api.Shape) {
	flags := cmd.Flags()
	flags.Func("vcpu", "give the machine `N` vCPUs", into(&shape.VCPU, parseCount(api.CodeInvalidShape)))
	flags.Func("memory", "give the machine this `SIZE` of memory, such as 4G", into(&shape.MemoryBytes, parseSize))
	flags.Func("disk", "give the machine a disk of this `SIZE`, such as 20G", into(&shape.DiskBytes, parseSize))
}

// shapeFlags adds the flags for all of a shape.
func shapeFlags(cmd *cobra.Command, shape *api.Shape) {
	sizeFlags(cmd, shape)
	flags := cmd.Flags()
	flags.Func("max-vcpu", "set a ceiling of `N` vCPUs for the machine and its descendants",
		into(&shape.MaxVCPU, parseCount(api.CodeInvalidShape)))
	flags.Func("max-memory", "set a ceiling of `SIZE` on the memory of the machine and its descendants",
		into(&shape.MaxMemoryBytes, parseSize))
	flags.BoolVar(&shape.Init, "init", false, "run the image's init, such as systemd, as process 1")
	flags.BoolVar(&shape.Nested, "nested", false, "give the machine /dev/kvm")
	flags.BoolVar(&shape.Dedicated, "dedicated", false, "give each vCPU a core that no other machine uses")
	flags.BoolVar(&shape.GPU, "gpu", false, "experimental: give the machine one of the host's GPUs")
}

// branchFlags adds the flags that every command which makes a branch takes.
func branchFlags(cmd *cobra.Command, opts *api.BranchOptions) {
	cmd.Flags().Func("name", "give the branch a `NAME` that works wherever its id does", into(&opts.Name, parseName))
	cmd.Flags().Func("region", "run the branch only on hosts with this `LABEL`", into(&opts.Region, parseRegion))
	labelFlag(cmd, &opts.Labels)
	envFlag(cmd, &opts.Env)
	egressFlags(cmd, &opts.Network)
	policyFlags(cmd, &opts.Policies)
}
