package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const lsHelp = `With several --label flags it lists the branches that have all of those labels.
The states are creating, running, suspended, hibernated, resuming and released.
Released branches are listed only with --state released. With --json it prints a
list of branches.`

func (a *app) lsCommand() *cobra.Command {
	var filter ramet.Filter
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List branches",
		Long:  lsHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			branches, err := client.ListBranches(ctx, filter)
			if err != nil {
				return err
			}
			header := []string{"BRANCH", "NAME", "STATE", "HEAD", "CREATED", "LABELS"}
			return a.report(branches, a.style.table(header, rowsOf(branches, branchRow)))
		}),
	}
	parseState := parseChoice(api.StateCreating, api.StateRunning, api.StateSuspended,
		api.StateHibernated, api.StateResuming, api.StateReleased)
	cmd.Flags().Func("label", "list only branches with this label, as `K=V` (repeatable)", intoPairs(&filter.Labels))
	cmd.Flags().Func("state", "list only branches in this `STATE` (default all but released)", into(&filter.State, parseState))
	return cmd
}

func branchRow(b api.Branch) []string {
	return []string{b.ID, b.Name, string(b.State), shortID(b.Head), formatTime(b.CreatedAt), formatPairs(b.Labels)}
}

const showHelp = `Given a branch, even a released one, it describes the branch. That includes the
reason, if its VM ended without being asked to. For the branch's last commit,
write BRANCH~0.

For a command's commit it also lists the connections that the machine opened or
was refused while the command ran, including those of background processes. A
refused lookup of a name is listed as dns.

With --json it prints the branch or the commit.`

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show REF",
		Short: "Describe a branch or a commit",
		Long:  showHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			target, err := client.Resolve(ctx, args[0])
			// A released branch does not resolve as a ref, but it can still be described.
			if code := api.CodeOf(err); code == api.CodeBranchReleased || code == api.CodeNotFound {
				if released, branchErr := client.GetBranch(ctx, args[0]); branchErr == nil {
					return a.showBranch(released)
				}
			}
			switch {
			case err != nil:
				return err
			case target.Branch != nil:
				return a.showBranch(*target.Branch)
			default:
				return a.showCommit(target.Commit)
			}
		}),
	}
}

func (a *app) showBranch(branch api.Branch) error {
	var ports []string
	for _, port := range branch.Ports {
		ports = append(ports, fmt.Sprintf("%d at %s", port.Port, port.Address))
	}
	return a.report(branch, a.style.fields(
		"branch", branch.ID,
		"name", branch.Name,
		"state", string(branch.State),
		"reason", branch.Reason,
		"sandbox", branch.SandboxID,
		"host", branch.Host,
		"region", branch.Region,
		"head", branch.Head,
		"base", branch.Base,
		"image", branch.Image,
		"shape", formatShape(branch.Shape),
		"volumes", formatMounts(branch.Volumes),
		"env", formatPairs(branch.Env),
		"labels", formatPairs(branch.Labels),
		"network", formatEgress(branch.Network),
		"ports", strings.Join(ports, ", "),
		"sleeps", textIf(branch.IdleMS > 0, "after "+formatMillis(float64(branch.IdleMS))+" without use"),
		"keeps", formatRetention(branch),
		"expires", textIf(!branch.ExpiresAt.IsZero(), formatTime(branch.ExpiresAt)),
		"active", formatSeconds(branch.ActiveSeconds),
		"created", formatTime(branch.CreatedAt),
	))
}

func (a *app) showCommit(commit api.Commit) error {
	var parent, uploaded, screen string
	if commit.Parent != nil {
		parent = *commit.Parent
	}
	if commit.Uploaded != nil {
		uploaded = strconv.FormatBool(*commit.Uploaded)
	}
	if commit.Desktop != nil {
		screen = fmt.Sprintf("%dx%d", commit.Desktop.Width, commit.Desktop.Height)
	}
	exit, ran := formatOutcome(commit.Outcome)
	fingerprint := commit.Fingerprint
	text := a.style.fields(
		"commit", commit.ID,
		"parent", parent,
		"branch", commit.Branch,
		"kind", string(commit.Kind),
		"tags", strings.Join(commit.Tags, " "),
		"message", commit.Message,
		"exec", commit.ExecID,
		"command", commit.Command,
		"cwd", commit.Cwd,
		"user", commit.User,
		"exit", exit,
		"ran", ran,
		"metadata", formatPairs(commit.Metadata),
		"trace", textIf(commit.Traced, "recorded"),
		"undone", textIf(commit.RolledBack, "on its branch, by a rollback"),
		"screen", screen,
		"holds", textIf(commit.DiskOnly, "disk only, so whatever starts from it boots"),
		"pause", formatMillis(commit.PauseMS),
		"stored", formatStored(commit),
		"uploaded", uploaded,
		"shape", formatShape(commit.Shape),
		"volumes", formatMounts(commit.Volumes),
		"vmm", fingerprint.VMM+" "+fingerprint.Version+" "+fingerprint.Accelerator,
		"machine", fingerprint.Machine,
		"cpu", fingerprint.CPU,
		"host kernel", fingerprint.HostKernel,
		"created", formatTime(commit.CreatedAt),
	)
	if len(commit.Connections) > 0 {
		header := []string{"CONNECTION", "NAME", "ADDRESS", "TIMES", "SENT", "RECEIVED", "VERDICT"}
		text += "\n" + a.style.table(header, rowsOf(commit.Connections, connectionRow))
	}
	return a.report(commit, text)
}

func connectionRow(conn api.Connection) []string {
	verdict := "allowed"
	if !conn.Allowed {
		verdict = "refused: " + conn.Reason
	}
	return []string{
		conn.Protocol, conn.Name, conn.Address, fmt.Sprint(conn.Count),
		formatSize(conn.SentBytes), formatSize(conn.ReceivedBytes), verdict,
	}
}
