package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) commitCommand() *cobra.Command {
	var req api.CommitRequest
	cmd := &cobra.Command{
		Use:   "commit BRANCH",
		Short: "Commit a branch as it is now, and print the commit's id",
		Args:  operands("BRANCH"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			commit, err := c.Commit(ctx, args[0], req)
			if err != nil {
				return err
			}
			return a.report(commit, commit.ID+"\n")
		}),
	}
	cmd.Flags().StringVarP(&req.Message, "message", "m", "", "describe the commit with this `TEXT`")
	metaFlag(cmd, &req.Metadata)
	return cmd
}

func (a *app) tagCommand() *cobra.Command {
	var force, remove bool
	cmd := &cobra.Command{
		Use:     "tag [REF NAME]",
		Short:   "Name a commit and keep it, or list or delete tags",
		Example: "  ramet tag $B deps-installed\n  ramet tag\n  ramet tag --delete deps-installed",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case remove && force:
				return invalid("--force does not go with --delete")
			case remove:
				return operands("NAME")(cmd, args)
			case force || len(args) > 0:
				return operands("REF", "NAME")(cmd, args)
			default:
				return nil
			}
		},
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			switch {
			case remove:
				if err := c.Untag(ctx, args[0]); err != nil {
					return err
				}
				return a.report(map[string]string{"name": args[0]}, "")
			case len(args) == 0:
				return a.listTags(ctx, c)
			default:
				tag, err := c.Tag(ctx, args[0], args[1], force)
				if err != nil {
					return err
				}
				return a.report(tag, "")
			}
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "move the tag if it names another commit")
	cmd.Flags().BoolVar(&remove, "delete", false, "delete the tag that the one argument names")
	return cmd
}

func (a *app) listTags(ctx context.Context, c *ramet.Client) error {
	tags, err := c.ListTags(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, tag := range tags {
		rows = append(rows, []string{tag.Name, shortID(tag.Commit), formatTime(tag.CreatedAt)})
	}
	return a.report(tags, a.style.table([]string{"TAG", "COMMIT", "CREATED"}, rows))
}
