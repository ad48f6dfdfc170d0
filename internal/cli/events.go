package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const eventsHelp = `Each branch numbers its events from 1, and keeps them until it is collected. The
types are:

    branch.spawned, branch.forked, branch.restored
                           a new branch runs; this is its first event
    commit.created         the branch has a new commit
    branch.state_changed   it is running, suspended, hibernated or released

It wakes nothing. With --json it prints one event on each line.`

func (a *app) eventsCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "events BRANCH...",
		Short: "Print what happened to branches",
		Long:  eventsHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, branches []string) error {
			watcher := client.Watch(ctx)
			defer watcher.Close()
			for _, branch := range branches {
				lastSeq, err := a.printPastEvents(ctx, client, branch)
				if err != nil {
					return err
				}
				if follow {
					watcher.Subscribe(branch, ramet.WatchOptions{AfterEvent: lastSeq, EventsOnly: true})
				}
			}
			return a.printNewEvents(watcher)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more, until all of the branches are released")
	return cmd
}

// printPastEvents prints a branch's events so far, and returns the sequence number to go on after.
func (a *app) printPastEvents(ctx context.Context, client *ramet.Client, branch string) (lastSeq uint64, err error) {
	for {
		page, err := client.GetEvents(ctx, branch, ramet.Page{AfterSeq: lastSeq})
		if err != nil {
			return 0, err
		}
		for _, event := range page.Items {
			if err := a.printEvent(event); err != nil {
				return 0, err
			}
		}
		lastSeq = page.NextSeq
		if len(page.Items) == 0 || lastSeq >= page.HeadSeq {
			return lastSeq, nil
		}
	}
}

// printNewEvents prints a watcher's events until it has no subscription left.
func (a *app) printNewEvents(watcher *ramet.Watcher) error {
	for {
		notice, err := watcher.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case notice.Error != nil:
			return notice.Error
		case err != nil:
			return err
		case notice.Event != nil:
			if err := a.printEvent(*notice.Event); err != nil {
				return err
			}
		}
	}
}

func (a *app) printEvent(event api.Event) error {
	if a.json {
		return jsonLines(a.stdout).Encode(event)
	}
	detail := string(event.Kind) + " " + event.CommitID
	if event.Type == api.EventStateChanged {
		detail = string(event.State) + " " + event.Reason
	}
	_, err := fmt.Fprintf(a.stdout, "%s  %s  %3d  %-20s  %s\n",
		formatTime(event.Time), event.Branch, event.Seq, event.Type, escape(strings.TrimSpace(detail)))
	return err
}
