package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// defaultDeliveryLimit is how many deliveries `webhook log` lists without --limit.
const defaultDeliveryLimit = 50

const webhookHelp = `Each event is posted as a JSON object with the keys type, timestamp and data. It
is signed as Standard Webhooks describes, so that project's libraries verify it
with the webhook's secret.

- A delivery outlives a crash. It arrives at least once, and not always in
  order. Its webhook-id header is the same in each attempt, and the event's seq
  orders a branch's events.
- Any 2xx answer is a success, and redirects are not followed. A failure is
  tried again at growing intervals, for about two days. After that, the delivery
  has failed.
- A failure with Retry-After pauses all of the webhook's deliveries for that
  long, up to a day. Without that header, a 429, 502 or 504 pauses them for up
  to a minute.
- A 410 disables the webhook. Its pending deliveries fail, and later events are
  not sent, until "ramet webhook enable".
- Each attempt obeys the org's egress rules, and a refusal shows in the log. A
  receiver on the daemon's own host therefore needs "ramet network --org --allow
  127.0.0.1:PORT", or the operator's "ramet org set --reach".`

func (a *app) webhookCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "webhook", Short: "Have the org's events posted to a URL", Long: webhookHelp},
		a.webhookAddCommand(),
		listCommand(a, listing[api.Webhook]{
			short:  "List the webhooks",
			long:   "With --json it prints a list of webhooks.",
			fetch:  (*ramet.Client).ListWebhooks,
			header: []string{"ID", "URL", "EVENTS", "STATE"},
			row: func(hook api.Webhook) []string {
				return []string{hook.ID, hook.URL, cmp.Or(formatEventTypes(hook.Events), "all"), formatWebhookState(hook)}
			},
		}),
		a.webhookLogCommand(),
		a.webhookRetryCommand(),
		a.webhookEnableCommand(),
		a.removeCommand("ID", "Remove webhooks, with their logs", "", (*ramet.Client).RemoveWebhook),
	)
}

func formatWebhookState(hook api.Webhook) string {
	switch {
	case hook.Disabled:
		return "disabled at " + formatTime(hook.DisabledAt) + ": " + hook.DisabledReason
	case !hook.PausedUntil.IsZero():
		return "paused until " + formatTime(hook.PausedUntil)
	}
	return "enabled"
}

func formatEventTypes(types []api.EventType) string { return strings.Trim(fmt.Sprint(types), "[]") }

const webhookAddHelp = `Without --event, every type of event is sent. To change a secret, add a second
webhook and then remove the first. With --json it prints the webhook.`

func (a *app) webhookAddCommand() *cobra.Command {
	var types []string
	cmd := &cobra.Command{
		Use:     "add URL",
		Aliases: []string{"create"},
		Short:   "Have events posted to a URL, and print the webhook's id and secret",
		Long:    webhookAddHelp,
		Example: "  ramet webhook add https://example.com/hooks/ramet --event commit.created",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			req := api.WebhookRequest{URL: args[0]}
			for _, eventType := range types {
				req.Events = append(req.Events, api.EventType(strings.ToLower(eventType)))
			}
			hook, err := client.CreateWebhook(ctx, req)
			if err != nil {
				return err
			}
			return a.report(hook, a.style.fields("id", hook.ID, "secret", hook.Secret))
		}),
	}
	cmd.Flags().Func("event", "send only this `TYPE` (repeatable), one of: "+formatEventTypes(api.EventTypes), intoList(&types))
	return cmd
}

func (a *app) webhookLogCommand() *cobra.Command {
	filter := ramet.DeliveryFilter{Limit: defaultDeliveryLimit}
	cmd := &cobra.Command{
		Use:     "log ID",
		Aliases: []string{"deliveries"},
		Short:   "List a webhook's deliveries, newest first",
		Long:    "With --json it prints a list of deliveries.",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			page, err := client.GetDeliveries(ctx, args[0], filter)
			if err != nil {
				return err
			}
			header := []string{"DELIVERY", "EVENT", "BRANCH", "STATE", "TRIES", "NEXT", "LAST ANSWER"}
			if err := a.report(page.Items, a.style.table(header, rowsOf(page.Items, deliveryRow))); err != nil {
				return err
			}
			if page.Next != "" {
				a.note("There are more: add --before %s.", page.Next)
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.Func("state", "list only deliveries in this `STATE`: pending, delivered or failed",
		into(&filter.State, parseChoice(api.DeliveryPending, api.DeliveryDelivered, api.DeliveryFailed)))
	flags.Func("before", "list only deliveries older than this `DELIVERY`", into(&filter.Before, parseName))
	flags.Func("limit", fmt.Sprintf("list at most `N` deliveries (default %d)", defaultDeliveryLimit),
		into(&filter.Limit, parseCount(api.CodeInvalidRequest)))
	return cmd
}

func deliveryRow(delivery api.Delivery) []string {
	var lastAnswer string
	if len(delivery.Attempts) > 0 {
		last := delivery.Attempts[len(delivery.Attempts)-1]
		lastAnswer = last.Error
		if lastAnswer == "" {
			lastAnswer = strconv.Itoa(last.Status)
		}
	}
	nextAttempt := textIf(delivery.State == api.DeliveryPending, formatTime(delivery.NextAt))
	return []string{
		delivery.ID, string(delivery.Event.Type), delivery.Event.Branch, string(delivery.State),
		strconv.Itoa(len(delivery.Attempts)), nextAttempt, lastAnswer,
	}
}

const webhookRetryHelp = `Its schedule of attempts starts anew. The webhook must be enabled, and if it is
paused, the delivery waits. With --json it prints the delivery.`

func (a *app) webhookRetryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retry ID DELIVERY",
		Short: "Send a delivery again, now",
		Long:  webhookRetryHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.reportQuietly(client.RetryDelivery(ctx, args[0], args[1]))
		}),
	}
}

const webhookEnableHelp = `It also ends a pause, and sends the pending deliveries now. Deliveries that have
failed need "ramet webhook retry". Events from the time in which the webhook was
disabled are not sent, but "ramet events" has them.

With --json it prints the webhook.`

func (a *app) webhookEnableCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "enable ID",
		Short: "Turn a webhook on again, after its receiver answered 410",
		Long:  webhookEnableHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.reportQuietly(client.EnableWebhook(ctx, args[0]))
		}),
	}
}
