package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const commitHelp = `The commit is of kind manual, and counts as a step. Use it to keep what a shell
or a background program has done. With --json it prints the commit.`

func (a *app) commitCommand() *cobra.Command {
	var req api.CommitRequest
	cmd := &cobra.Command{
		Use:     "commit BRANCH",
		Short:   "Commit a branch as it is now, and print the commit's id",
		Long:    commitHelp,
		Example: "  ramet commit dev -m 'the server is warm'",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			commit, err := client.Commit(ctx, args[0], req)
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

const tagHelp = `A tag keeps its commit, the commit's ancestors and their output, even after the
branch is released. It works wherever a REF does, and as the image of a spawn.
A machine that starts from it takes the settings that it would take from REF.

Without arguments this lists the tags. With --json it prints the tag or the list
of tags, and after --delete an object with the key name.`

func (a *app) tagCommand() *cobra.Command {
	var force, remove bool
	cmd := &cobra.Command{
		Use:   "tag [REF NAME]",
		Short: "Name a commit and keep it, or list or delete tags",
		Long:  tagHelp,
		Example: `  ramet tag dev deps-installed
  ramet tag
  ramet tag --delete deps-installed`,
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
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			switch {
			case remove:
				if err := client.Untag(ctx, args[0]); err != nil {
					return err
				}
				return a.report(map[string]string{"name": args[0]}, "")
			case len(args) == 0:
				return a.listTags(ctx, client)
			default:
				return a.reportQuietly(client.Tag(ctx, args[0], args[1], force))
			}
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "move the tag if it already names another commit")
	cmd.Flags().BoolVar(&remove, "delete", false, "delete the tag that the only argument names")
	return cmd
}

func (a *app) listTags(ctx context.Context, client *ramet.Client) error {
	tags, err := client.ListTags(ctx)
	if err != nil {
		return err
	}
	rows := rowsOf(tags, func(tag api.Tag) []string {
		return []string{tag.Name, shortID(tag.Commit), formatTime(tag.CreatedAt)}
	})
	return a.report(tags, a.style.table([]string{"TAG", "COMMIT", "CREATED"}, rows))
}
