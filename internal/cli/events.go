package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) printEvent(e api.Event) error {
	if a.json {
		return jsonLines(a.stdout).Encode(e)
	}
	what := string(e.Kind) + " " + e.CommitID
	if e.Type == api.EventStateChanged {
		what = string(e.State) + " " + e.Reason
	}
	_, err := fmt.Fprintf(a.stdout, "%s  %s  %3d  %-20s  %s\n", formatTime(e.Time), e.Branch, e.Seq, e.Type, escape(strings.TrimSpace(what)))
	return err
}

func (a *app) eventsCommand() *cobra.Command {
	var follow bool
	cmd := subcommand("events BRANCH...", "Print what happened to branches", func(ctx context.Context, c *ramet.Client, args []string) error {
		w := c.Watch(ctx)
		defer w.Close()
		for _, branch := range args {
			for page, more := (ramet.Page{}), true; more; {
				got, err := c.GetEvents(ctx, branch, page)
				for i := 0; i < len(got.Items) && err == nil; i++ {
					err = a.printEvent(got.Items[i])
				}
				if err != nil {
					return err
				}
				if page.AfterSeq, more = got.NextSeq, len(got.Items) > 0 && got.NextSeq < got.HeadSeq; follow && !more {
					w.Subscribe(branch, ramet.WatchOptions{AfterEvent: got.NextSeq, EventsOnly: true})
				}
			}
		}
		for {
			n, err := w.Next()
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case n.Error != nil:
				return n.Error
			case err == nil && n.Event != nil:
				err = a.printEvent(*n.Event)
			}
			if err != nil {
				return err
			}
		}
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more, until all are released")
	return cmd
}

func deliveryRow(d api.Delivery) []string {
	var last, next string
	if n := len(d.Attempts); n > 0 {
		last = cmp.Or(d.Attempts[n-1].Error, strconv.Itoa(d.Attempts[n-1].Status))
	}
	if d.State == api.DeliveryPending {
		next = formatTime(d.NextAt)
	}
	return []string{d.ID, string(d.Event.Type), d.Event.Branch, string(d.State), strconv.Itoa(len(d.Attempts)), next, last}
}

func (a *app) webhookCommand() *cobra.Command {
	var types []string
	add := subcommand("add URL", "Have events posted to a URL, and print the webhook's id and secret", func(ctx context.Context, c *ramet.Client, args []string) error {
		req := api.WebhookRequest{URL: args[0]}
		for _, kind := range types {
			req.Events = append(req.Events, api.EventType(strings.ToLower(kind)))
		}
		hook, err := c.CreateWebhook(ctx, req)
		if err != nil {
			return err
		}
		return a.report(hook, a.style.fields("id", hook.ID, "secret", hook.Secret))
	}, "create")
	add.Flags().Func("event", fmt.Sprintf("send only this `TYPE`, of %s (repeatable)", api.EventTypes), intoList(func() *[]string { return &types }))
	filter := ramet.DeliveryFilter{Limit: 50}
	log := subcommand("log ID", "List a webhook's deliveries, newest first", func(ctx context.Context, c *ramet.Client, args []string) error {
		page, err := c.GetDeliveries(ctx, args[0], filter)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, d := range page.Items {
			rows = append(rows, deliveryRow(d))
		}
		if page.Next != "" {
			defer a.note("There are more: add --before %s.", page.Next)
		}
		return a.report(page.Items, a.style.table([]string{"DELIVERY", "EVENT", "BRANCH", "STATE", "TRIES", "NEXT", "LAST ANSWER"}, rows))
	}, "deliveries")
	log.Flags().Func("state", "list only those in this `STATE`: pending, delivered or failed", into(&filter.State, parseChoice(api.DeliveryPending, api.DeliveryDelivered, api.DeliveryFailed)))
	log.Flags().Func("before", "list those older than this `DELIVERY`", into(&filter.Before, parseName))
	log.Flags().Func("limit", "list at most `N` (default 50)", into(&filter.Limit, parseCount(api.CodeInvalidRequest)))
	return group("webhook", "Have the org's events posted to a URL", add, log,
		listCommand(a, "List the webhooks", (*ramet.Client).ListWebhooks, []string{"ID", "URL", "EVENTS"}, func(w api.Webhook) []string {
			return []string{w.ID, w.URL, cmp.Or(strings.Trim(fmt.Sprint(w.Events), "[]"), "all")}
		}),
		subcommand("retry ID DELIVERY", "Send a delivery again, now", func(ctx context.Context, c *ramet.Client, args []string) error {
			d, err := c.RetryDelivery(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return a.report(d, "")
		}),
		a.removeCommand("ID", "Remove webhooks, with their logs", (*ramet.Client).RemoveWebhook),
	)
}
