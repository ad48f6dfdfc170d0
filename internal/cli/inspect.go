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

func (a *app) lsCommand() *cobra.Command {
	var filter ramet.Filter
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List branches",
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, _ []string) error {
			branches, err := c.ListBranches(ctx, filter)
			if err != nil {
				return err
			}
			var rows [][]string
			for _, b := range branches {
				rows = append(rows, []string{b.ID, b.Name, string(b.State), shortID(b.Head), formatTime(b.CreatedAt), formatPairs(b.Labels)})
			}
			return a.report(branches, a.style.table([]string{"BRANCH", "NAME", "STATE", "HEAD", "CREATED", "LABELS"}, rows))
		}),
	}
	cmd.Flags().Func("label", "list only branches with this label, as `K=V` (repeatable)", intoPairs(&filter.Labels))
	cmd.Flags().Func("state", "list only branches in this `STATE` (default all but released)", into(&filter.State, parseChoice(
		api.StateCreating, api.StateRunning, api.StateSuspended, api.StateHibernated, api.StateResuming, api.StateReleased)))
	return cmd
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show REF",
		Short: "Describe a branch or a commit",
		Args:  operands("REF"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			target, err := c.Resolve(ctx, args[0])
			// A released branch is no ref, but it can still be described.
			if code := api.CodeOf(err); code == api.CodeBranchReleased || code == api.CodeNotFound {
				if released, branchErr := c.GetBranch(ctx, args[0]); branchErr == nil {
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

func (a *app) showBranch(b api.Branch) error {
	var ports []string
	for _, p := range b.Ports {
		ports = append(ports, fmt.Sprintf("%d at %s", p.Port, p.Address))
	}
	var idle, expires string
	if b.IdleMS > 0 {
		idle = "after " + formatMillis(float64(b.IdleMS)) + " without use"
	}
	if !b.ExpiresAt.IsZero() {
		expires = formatTime(b.ExpiresAt)
	}
	return a.report(b, a.style.fields(
		"branch", b.ID,
		"name", b.Name,
		"state", string(b.State),
		"reason", b.Reason,
		"sandbox", b.SandboxID,
		"host", b.Host,
		"region", b.Region,
		"head", b.Head,
		"base", b.Base,
		"image", b.Image,
		"shape", formatShape(b.Shape),
		"env", formatPairs(b.Env),
		"labels", formatPairs(b.Labels),
		"network", formatEgress(b.Network),
		"ports", strings.Join(ports, ", "),
		"sleeps", idle,
		"keeps", formatRetention(b),
		"expires", expires,
		"active", formatMillis(b.ActiveSeconds*1000),
		"created", formatTime(b.CreatedAt),
	))
}

func (a *app) showCommit(c api.Commit) error {
	var parent, uploaded, screen string
	if c.Desktop != nil {
		screen = fmt.Sprintf("%dx%d", c.Desktop.Width, c.Desktop.Height)
	}
	if c.Uploaded != nil {
		uploaded = strconv.FormatBool(*c.Uploaded)
	}
	if c.Parent != nil {
		parent = *c.Parent
	}
	exit, ran := formatOutcome(c.Outcome)
	fields := a.style.fields(
		"commit", c.ID,
		"parent", parent,
		"branch", c.Branch,
		"kind", string(c.Kind),
		"tags", strings.Join(c.Tags, " "),
		"message", c.Message,
		"exec", c.ExecID,
		"command", c.Command,
		"cwd", c.Cwd,
		"user", c.User,
		"exit", exit,
		"ran", ran,
		"metadata", formatPairs(c.Metadata),
		"trace", map[bool]string{true: "recorded"}[c.Traced],
		"undone", map[bool]string{true: "on its branch, by a rollback"}[c.RolledBack],
		"screen", screen,
		"holds", map[bool]string{true: "disk only, so whatever starts from it boots"}[c.DiskOnly],
		"pause", formatMillis(c.PauseMS),
		"stored", formatStored(c),
		"uploaded", uploaded,
		"shape", formatShape(c.Shape),
		"vmm", strings.Join([]string{c.Fingerprint.VMM, c.Fingerprint.Version, c.Fingerprint.Accelerator}, " "),
		"machine", c.Fingerprint.Machine,
		"cpu", c.Fingerprint.CPU,
		"host kernel", c.Fingerprint.HostKernel,
		"created", formatTime(c.CreatedAt),
	)
	var rows [][]string
	for _, n := range c.Connections {
		verdict := "allowed"
		if !n.Allowed {
			verdict = "refused: " + n.Reason
		}
		rows = append(rows, []string{n.Protocol, n.Name, n.Address, fmt.Sprint(n.Count), formatSize(n.SentBytes), formatSize(n.ReceivedBytes), verdict})
	}
	if rows != nil {
		fields += "\n" + a.style.table([]string{"CONNECTION", "NAME", "ADDRESS", "TIMES", "SENT", "RECEIVED", "VERDICT"}, rows)
	}
	return a.report(c, fields)
}
