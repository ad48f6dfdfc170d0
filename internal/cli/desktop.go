package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) desktopCommand() *cobra.Command {
	cmd := group("desktop", "Use a machine's screen, pointer and keyboard, and commit after each action",
		a.screenshotCommand(), a.clickCommand(), a.pointCommand(), a.dragCommand(), a.scrollCommand(), a.typeCommand(), a.pressCommand(), a.savePictureCommand())
	cmd.Long = cmd.Short + `.
Each action prints the id of its commit, which holds the screen after it. A point
is X,Y or X Y, in pixels from the top left.`
	cmd.Example = "  ramet spawn --image desktop --name web\n  ramet desktop click web 640,60\n  ramet desktop type web 'Zoë' -o after.png"
	return cmd
}

// action is a command that acts on a desktop, and what its command line asks for.
type action struct {
	*cobra.Command
	req                 api.DesktopRequest
	branch, output, key string
	// isOperand picks the words with a dash in front that are not flags.
	isOperand func(word string) bool
}

// newAction makes one. read takes the operands that follow the branch into req.
func (a *app) newAction(use, short, example string, read func(act *action, words []string) error) *action {
	act := &action{Command: &cobra.Command{Use: use, Short: short, Example: example, DisableFlagParsing: true}, isOperand: isNegative}
	act.req.Action = api.DesktopVerb(act.Name())
	act.Args = func(cmd *cobra.Command, args []string) error {
		words, err := parseAround(cmd, args, act.isOperand)
		if err != nil || cmd.Flags().Changed("help") {
			return err
		}
		if err := operands("BRANCH")(cmd, words[:min(len(words), 1)]); err != nil {
			return err
		}
		if act.branch = words[0]; act.output == "-" && a.json {
			return invalid("--json does not go with -o -").WithHint("Both need standard output, so name a file.")
		}
		if err := read(act, words[1:]); err != nil {
			return err
		}
		_, err = desktop.Parse(act.req.DesktopAction, act.req.WaitMS) // before a daemon is started for it
		return err
	}
	act.RunE = withClient(func(ctx context.Context, c *ramet.Client, _ []string) error { return a.act(ctx, c, act) })
	helpAfterBranch(act.Command)
	flags := act.Flags()
	flags.FuncP("output", "o", "save the screenshot as this PNG `FILE`, or - for standard output", into(&act.output, parseText))
	flags.Func("wait", "take the screenshot after this `DURATION`, and not when the screen is still", into(&act.req.WaitMS, parseWait))
	flags.Func("key", "act at most once for this `KEY`; a repeat gives the first commit", into(&act.key, parseText))
	metaFlag(act.Command, &act.req.Metadata)
	return act
}

func (a *app) act(ctx context.Context, c *ramet.Client, act *action) error {
	var commit api.Commit
	do := func(ctx context.Context) (err error) {
		commit, err = c.Act(ramet.WithKey(ctx, act.key), act.branch, act.req)
		return err
	}
	var err error
	if act.output == "" {
		err = do(ctx)
	} else {
		_, err = a.download(ctx, act.output, func(ctx context.Context) (io.ReadCloser, error) {
			if err := do(ctx); err != nil {
				return nil, err
			}
			return opened(c.Screenshot(ctx, commit))
		})
	}
	switch {
	case err != nil && commit.ID != "":
		e := asAPIError(fmt.Errorf("the action is commit %s, but its screenshot was not saved: %w", shortID(commit.ID), err), api.CodeInternal)
		return e.WithHint("Do not repeat the action. Run `ramet desktop save %s FILE`.", shortID(commit.ID))
	case err != nil:
		return err
	case act.output == "-":
		a.note("%s", commit.ID)
		return nil
	}
	return a.report(commit, commit.ID+"\n")
}

func opened(png []byte, err error) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(png)), err
}

func (a *app) screenshotCommand() *cobra.Command {
	var peek bool
	act := a.newAction("screenshot BRANCH", "Commit the machine with its screen, or only look at that",
		"  ramet desktop screenshot web -o web.png\n  ramet desktop screenshot web --peek -o now.png",
		func(act *action, words []string) error {
			for _, name := range []string{"wait", "key", "meta"} {
				if peek && act.Flags().Changed(name) {
					return invalid("--%s does not go with --peek", name).WithHint("A peek makes no commit. Leave one of the two out.")
				}
			}
			if len(words) > 0 {
				return invalid("unexpected argument %q", words[0]).WithHint("To save the screenshot, write -o FILE.")
			} else if peek && act.output == "" {
				return invalid("--peek needs a place for the picture").WithHint("Add -o FILE, or -o - for standard output.")
			}
			return nil
		})
	act.Flags().BoolVar(&peek, "peek", false, "save the live screen, without a commit and without waking the branch")
	commit := act.RunE
	act.RunE = func(cmd *cobra.Command, args []string) error {
		if !peek || cmd.Flags().Changed("help") {
			return commit(cmd, args)
		}
		return withClient(func(ctx context.Context, c *ramet.Client, _ []string) error {
			return a.save(ctx, act.output, func(ctx context.Context) (io.ReadCloser, error) { return opened(c.Screen(ctx, act.branch)) })
		})(cmd, args)
	}
	return act.Command
}

func (a *app) savePictureCommand() *cobra.Command {
	cmd := subcommand("save REF FILE", "Save the screenshot that an earlier action's commit holds, as a PNG", func(ctx context.Context, c *ramet.Client, args []string) error {
		return a.save(ctx, args[1], func(ctx context.Context) (io.ReadCloser, error) { return opened(c.Screenshot(ctx, args[0])) })
	})
	cmd.Example = "  ramet log web --kind desktop\n  ramet desktop save web~2 before.png"
	return cmd
}

func (act *action) buttonFlag() {
	act.Flags().Func("button", "use this `BUTTON`: left, middle or right (default left)", into(&act.req.Button, parseChoice("left", "middle", "right")))
}

func (act *action) holdFlag() {
	act.Flags().Func("hold", "hold these `KEYS` down meanwhile, such as ctrl+shift", into(&act.req.Hold, parseName))
}

func (a *app) clickCommand() *cobra.Command {
	act := a.newAction("click BRANCH [X,Y]", "Click at a point, or where the pointer is",
		"  ramet desktop click web 100,200\n  ramet desktop click web 100 200 --clicks 2",
		func(act *action, words []string) (err error) {
			act.req.At, err = parsePoint(words)
			return err
		})
	act.Flags().Func("clicks", "click `N` times, up to 3 (default 1)", into(&act.req.Clicks, parseCount(api.CodeInvalidRequest)))
	act.buttonFlag()
	act.holdFlag()
	return act.Command
}

func (a *app) pointCommand() *cobra.Command {
	return a.newAction("move BRANCH X,Y", "Move the pointer, as for a hover", "  ramet desktop move web 100,200",
		func(act *action, words []string) (err error) {
			if len(words) == 0 {
				return invalid("X,Y is missing").WithHint(pointHint)
			}
			act.req.At, err = parsePoint(words)
			return err
		}).Command
}

func (a *app) dragCommand() *cobra.Command {
	act := a.newAction("drag BRANCH [X,Y] X,Y", "Drag to a point, from another or from where the pointer is", "  ramet desktop drag web 100,200 300,200",
		func(act *action, words []string) error {
			switch points, err := parsePoints(words); {
			case err != nil:
				return err
			case len(points) == 1:
				act.req.To = &points[0]
			case len(points) == 2:
				act.req.At, act.req.To = &points[0], &points[1]
			default:
				return invalid("drag takes one point or two, and got %d", len(points)).WithHint("Write where it starts and ends, as in 100,200 300,200.")
			}
			return nil
		})
	act.buttonFlag()
	act.holdFlag()
	return act.Command
}

func (a *app) scrollCommand() *cobra.Command {
	act := a.newAction("scroll BRANCH [X,Y] [up|down|left|right] [N]", "Turn the wheel, at a point or where the pointer is",
		"  ramet desktop scroll web down\n  ramet desktop scroll web 640,400 -5\n  ramet desktop scroll web --dx 2 --dy -1",
		func(act *action, words []string) (err error) {
			if !act.Flags().Changed("dx") && !act.Flags().Changed("dy") {
				if words, act.req.DX, act.req.DY, err = cutNotches(words); err != nil {
					return err
				}
			}
			act.req.At, err = parsePoint(words)
			return err
		})
	act.Long = fmt.Sprintf("%s.\nN notches alone are down, or if negative up. A direction alone is %d notches.", act.Short, defaultNotches)
	act.Flags().Func("dx", "in place of a direction: `N` notches right, or if negative left", into(&act.req.DX, parseNotches))
	act.Flags().Func("dy", "in place of a direction: `N` notches down, or if negative up", into(&act.req.DY, parseNotches))
	act.holdFlag()
	return act.Command
}

func (a *app) typeCommand() *cobra.Command {
	act := a.newAction("type BRANCH [TEXT]", "Type a text, or standard input",
		"  ramet desktop type web 'Zoë Müller'\n  ramet desktop type web -- \"$text\"\n  ramet desktop type web < letter.txt",
		func(act *action, words []string) (err error) {
			literal := act.Flags().NArg() > 0 // it follows --
			switch {
			case len(words) > 1:
				return invalid("type takes one text, and got %q and %q", words[0], words[1]).WithHint("Put quotes around the text, and check how the flags are spelt.")
			case len(words) == 0 || words[0] == "-" && !literal:
				act.req.Text, err = readTyped(a.stdin)
			case words[0] == "":
				return invalid("TEXT is empty").WithHint(emptyHint)
			default:
				act.req.Text, err = words[0], checkTyped(words[0])
			}
			return err
		})
	act.Long = act.Short + `.
Without TEXT, or with -, it reads standard input. A line break presses Enter, even
the last. TEXT may start with a dash, and after -- it is never taken for a flag.`
	act.isOperand = func(string) bool { return true }
	return act.Command
}

func (a *app) pressCommand() *cobra.Command {
	act := a.newAction("key BRANCH KEY...", "Press keys, one after another", "  ramet desktop key web Enter\n  ramet desktop key web ctrl+a Delete",
		func(act *action, words []string) error {
			err := operands("KEY...")(act.Command, words)
			act.req.Keys = strings.Join(words, " ")
			return err
		})
	return act.Command
}
