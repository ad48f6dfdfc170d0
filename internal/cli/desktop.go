package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const desktopHelp = `These commands need a machine with a screen, such as one from
"ramet spawn --image desktop". Without a screen the error is no_desktop. Each
action makes a commit that holds the machine and the screen after the action,
and prints the commit's id, or with --json the commit.

A point is X,Y or X Y, in pixels from 0,0 at the top left. Where a point is left
out, the action happens where the pointer is. A point off the screen is refused.
Screenshots do not show the pointer.

After the input, Ramet waits until the active window's program has read it and
the screen is still. If that takes too long, the action goes on without an
error, so the picture may show a page that is still loading. --wait takes the
picture after a fixed time instead, from 0 to a minute.

-o saves the screenshot as a PNG. With "-o -" the picture goes to standard
output, and the commit's id to standard error.

Actions on one branch run one at a time. An action that has begun runs to its
end even if ramet is interrupted, and a repeat with the same --key never acts
twice.`

func (a *app) desktopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "desktop",
		Short: "Use a machine's screen, pointer and keyboard, and commit after each action",
		Long:  desktopHelp,
		Example: `  ramet spawn --image desktop --name web
  ramet desktop click web 640,60
  ramet desktop type web 'Zoë' -o after.png`,
	}
	return parentCommand(cmd,
		a.screenshotCommand(),
		a.clickCommand(),
		a.movePointerCommand(),
		a.dragCommand(),
		a.scrollCommand(),
		a.typeCommand(),
		a.pressKeysCommand(),
		a.saveScreenshotCommand(),
	)
}

// desktopAction is a subcommand that acts on a desktop, with what its command line asks for.
type desktopAction struct {
	cmd    *cobra.Command
	branch string
	req    api.DesktopRequest
	// output is the file for the screenshot, "-" for standard output, or empty for none.
	output string
	// key is the idempotency key, or empty.
	key string
	// isOperand reports whether a word that starts with a dash, and is no known flag, is an operand.
	isOperand func(word string) bool
}

// newDesktopAction gives cmd what every action has: the common flags, Args and RunE. The command's name
// is the action's verb. readOperands stores the operands that follow the branch in the action's request.
func (a *app) newDesktopAction(cmd *cobra.Command, readOperands func(*desktopAction, []string) error) *desktopAction {
	action := &desktopAction{cmd: cmd, isOperand: isNegativeNumber}
	action.req.Action = api.DesktopVerb(cmd.Name())
	// Cobra would take an operand such as -5 for a flag, so parseMixedArgs parses the flags.
	cmd.DisableFlagParsing = true
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		words, err := parseMixedArgs(cmd, args, action.isOperand)
		if err != nil || cmd.Flags().Changed("help") {
			return err
		}
		if err := checkBranchOperand(cmd, words); err != nil {
			return err
		}
		action.branch = words[0]
		if action.output == "-" && a.json {
			return invalid("--json does not go with -o -").WithHint("Both need standard output, so name a file.")
		}
		if err := readOperands(action, words[1:]); err != nil {
			return err
		}
		// The daemon checks the action too, but a bad one should not start a daemon.
		_, err = desktop.Parse(action.req.DesktopAction, action.req.WaitMS)
		return err
	}
	cmd.RunE = withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
		return a.runDesktopAction(ctx, client, action)
	})
	parseOwnFlags(cmd)
	flags := cmd.Flags()
	flags.FuncP("output", "o", "save the screenshot as this PNG `FILE`, or - for standard output", into(&action.output, parseText))
	flags.Func("wait", "take the screenshot after this `DURATION`, and not when the screen is still",
		into(&action.req.WaitMS, parseWait))
	flags.Func("key", "act at most once for this `KEY`; a repeat gives the first commit", into(&action.key, parseText))
	metaFlag(cmd, &action.req.Metadata)
	return action
}

func (a *app) runDesktopAction(ctx context.Context, client *ramet.Client, action *desktopAction) error {
	var commit api.Commit
	act := func(ctx context.Context) (err error) {
		commit, err = client.Act(ramet.WithKey(ctx, action.key), action.branch, action.req)
		return err
	}
	var err error
	if action.output == "" {
		err = act(ctx)
	} else {
		// The action runs inside the download, so it does not happen if the file cannot be written.
		_, err = a.download(ctx, action.output, openPNG(func(ctx context.Context) ([]byte, error) {
			if err := act(ctx); err != nil {
				return nil, err
			}
			return client.Screenshot(ctx, commit)
		}))
	}
	switch {
	case err != nil && commit.ID != "":
		err = fmt.Errorf("the action is commit %s, but its screenshot was not saved: %w", shortID(commit.ID), err)
		return asAPIError(err, api.CodeInternal).
			WithHint("Do not repeat the action. Run `ramet desktop save %s FILE`.", shortID(commit.ID))
	case err != nil:
		return err
	case action.output == "-":
		a.note("%s", commit.ID)
		return nil
	}
	return a.report(commit, commit.ID+"\n")
}

// openPNG adapts a call that returns a whole picture to download.
func openPNG(fetch func(context.Context) ([]byte, error)) openFunc {
	return func(ctx context.Context) (io.ReadCloser, error) {
		png, err := fetch(ctx)
		return io.NopCloser(bytes.NewReader(png)), err
	}
}

func (action *desktopAction) addButtonFlag() {
	action.cmd.Flags().Func("button", "use this `BUTTON`: left, middle or right (default left)",
		into(&action.req.Button, parseChoice("left", "middle", "right")))
}

func (action *desktopAction) addHoldFlag() {
	action.cmd.Flags().Func("hold", "hold these `KEYS` down meanwhile, such as ctrl+shift", into(&action.req.Hold, parseName))
}

// readOptionalPoint reads the operand [X,Y].
func readOptionalPoint(action *desktopAction, words []string) (err error) {
	action.req.At, err = parseOptionalPoint(words)
	return err
}

const screenshotHelp = `--peek needs -o, and a branch that is running. It does not keep the branch from
going idle. With --peek, --json prints an object with the keys file and bytes.`

func (a *app) screenshotCommand() *cobra.Command {
	var peek bool
	cmd := &cobra.Command{
		Use:   "screenshot BRANCH",
		Short: "Commit the machine with its screen, or only look at the screen",
		Long:  screenshotHelp,
		Example: `  ramet desktop screenshot web -o web.png
  ramet desktop screenshot web --peek -o now.png`,
	}
	action := a.newDesktopAction(cmd, func(action *desktopAction, words []string) error {
		for _, commitFlag := range []string{"wait", "key", "meta"} {
			if peek && cmd.Flags().Changed(commitFlag) {
				return invalid("--%s does not go with --peek", commitFlag).
					WithHint("A peek makes no commit. Leave one of the two out.")
			}
		}
		if len(words) > 0 {
			return invalid("unexpected argument %q", words[0]).WithHint("To save the screenshot, write -o FILE.")
		}
		if peek && action.output == "" {
			return invalid("--peek needs a place for the picture").WithHint("Add -o FILE, or -o - for standard output.")
		}
		return nil
	})
	cmd.Flags().BoolVar(&peek, "peek", false, "save the live screen, without a commit and without waking the branch")

	runAction := cmd.RunE
	runPeek := withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
		return a.downloadAndReport(ctx, action.output, openPNG(func(ctx context.Context) ([]byte, error) {
			return client.Screen(ctx, action.branch)
		}))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if peek && !cmd.Flags().Changed("help") {
			return runPeek(cmd, args)
		}
		return runAction(cmd, args)
	}
	return cmd
}

func (a *app) saveScreenshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "save REF FILE",
		Short: "Save the screenshot that an earlier action's commit holds, as a PNG",
		Long:  outputFileHelp,
		Example: `  ramet log web --kind desktop
  ramet desktop save web~2 before.png`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.downloadAndReport(ctx, args[1], openPNG(func(ctx context.Context) ([]byte, error) {
				return client.Screenshot(ctx, args[0])
			}))
		}),
	}
}

func (a *app) clickCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "click BRANCH [X,Y]",
		Short: "Click at a point, or where the pointer is",
		Example: `  ramet desktop click web 100,200
  ramet desktop click web 100 200 --clicks 2`,
	}
	action := a.newDesktopAction(cmd, readOptionalPoint)
	cmd.Flags().Func("clicks", "click `N` times, up to 3 (default 1)", into(&action.req.Clicks, parseCount(api.CodeInvalidRequest)))
	action.addButtonFlag()
	action.addHoldFlag()
	return cmd
}

func (a *app) movePointerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "move BRANCH X,Y",
		Short:   "Move the pointer, as for a hover",
		Example: "  ramet desktop move web 100,200",
	}
	a.newDesktopAction(cmd, func(action *desktopAction, words []string) error {
		if len(words) == 0 {
			return invalid("X,Y is missing").WithHint(pointHint)
		}
		return readOptionalPoint(action, words)
	})
	return cmd
}

func (a *app) dragCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drag BRANCH [X,Y] X,Y",
		Short:   "Drag to a point, from another or from where the pointer is",
		Long:    "It presses the button, moves to the last point in ten steps, and lets go.",
		Example: "  ramet desktop drag web 100,200 300,200",
	}
	action := a.newDesktopAction(cmd, func(action *desktopAction, words []string) error {
		points, err := parsePoints(words)
		if err != nil {
			return err
		}
		if len(points) != 1 && len(points) != 2 {
			return invalid("drag takes one point or two, and got %d", len(points)).
				WithHint("Write where it starts and ends, as in 100,200 300,200.")
		}
		if len(points) == 2 {
			action.req.At = &points[0]
		}
		action.req.To = &points[len(points)-1]
		return nil
	})
	action.addButtonFlag()
	action.addHoldFlag()
	return cmd
}

const scrollHelp = `N is the number of notches. N alone scrolls down, or up if it is negative. A
direction alone scrolls %d notches. --dx and --dy take the place of both.`

func (a *app) scrollCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scroll BRANCH [X,Y] [up|down|left|right] [N]",
		Short: "Turn the wheel, at a point or where the pointer is",
		Long:  fmt.Sprintf(scrollHelp, defaultNotches),
		Example: `  ramet desktop scroll web down
  ramet desktop scroll web 640,400 -5
  ramet desktop scroll web --dx 2 --dy -1`,
	}
	action := a.newDesktopAction(cmd, func(action *desktopAction, words []string) error {
		if cmd.Flags().Changed("dx") || cmd.Flags().Changed("dy") {
			return readOptionalPoint(action, words)
		}
		point, notches, err := cutScrollAmount(words)
		if err != nil {
			return err
		}
		action.req.DX, action.req.DY = notches.X, notches.Y
		return readOptionalPoint(action, point)
	})
	cmd.Flags().Func("dx", "scroll `N` notches right, or left if N is negative", into(&action.req.DX, parseNotches))
	cmd.Flags().Func("dy", "scroll `N` notches down, or up if N is negative", into(&action.req.DY, parseNotches))
	action.addHoldFlag()
	return cmd
}

const typeHelp = `Without TEXT, or with "-", it reads standard input. TEXT may start with a dash,
and after -- it is never taken for a flag.

The text may be in any script. A line break presses Enter, even the last one,
and a tab presses Tab. Other control characters are refused. The text stays in
the branch's history, even if it is a password.`

func (a *app) typeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "type BRANCH [TEXT]",
		Short: "Type a text, or standard input",
		Long:  typeHelp,
		Example: `  ramet desktop type web 'Zoë Müller'
  ramet desktop type web -- "$text"
  ramet desktop type web < letter.txt`,
	}
	action := a.newDesktopAction(cmd, func(action *desktopAction, words []string) (err error) {
		followsDoubleDash := cmd.Flags().NArg() > 0
		switch {
		case len(words) > 1:
			return invalid("type takes one text, and got %q and %q", words[0], words[1]).
				WithHint("Put quotes around the text, and check how the flags are spelt.")
		case len(words) == 0, words[0] == "-" && !followsDoubleDash:
			if action.req.Text, err = readTextToType(a.stdin); err != nil {
				return err
			}
		case words[0] == "":
			return invalid("TEXT is empty").WithHint(emptyHint)
		default:
			action.req.Text = words[0]
		}
		// JSON would silently turn invalid bytes into other characters.
		if !utf8.ValidString(action.req.Text) {
			return invalid("the text is not UTF-8").WithHint("Convert it, as with iconv.")
		}
		return nil
	})
	action.isOperand = func(string) bool { return true }
	return cmd
}

const pressKeysHelp = `A key is one character, or one of these names in any case: Enter, Tab, Escape,
Backspace, Delete, Insert, Home, End, PageUp, PageDown, Up, Down, Left, Right,
F1 to F24, Space, Menu, CapsLock, ctrl, shift, alt and super. The names that X
and browsers have for them work too, such as Return, Page_Down and ArrowUp.

A + joins keys that are held together, and a space separates presses. "A" types
a capital, but "ctrl+A" is "ctrl+a". The plus key is "plus", or a + that follows
no modifier. The --hold flag of other actions takes keys in the same form.`

func (a *app) pressKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key BRANCH KEY...",
		Short: "Press keys, one after another",
		Long:  pressKeysHelp,
		Example: `  ramet desktop key web Enter
  ramet desktop key web ctrl+a Delete`,
	}
	a.newDesktopAction(cmd, func(action *desktopAction, words []string) error {
		if err := operands("KEY...")(cmd, words); err != nil {
			return err
		}
		action.req.Keys = strings.Join(words, " ")
		return nil
	})
	return cmd
}
