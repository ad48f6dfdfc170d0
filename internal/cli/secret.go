package cli

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/textfile"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// maxSecretInput limits how much of standard input is read as a secret's value.
const maxSecretInput = 64 << 10

const secretHelp = `Everything in a guest's memory enters its commits and forks. So a guest gets
only a placeholder for a secret, and the host puts the value into the guest's
HTTPS requests to the secret's hosts.

- The host replaces the placeholder in credential headers, such as
  Authorization, also inside Basic credentials. It does not in other headers,
  in URLs or in bodies. Other hosts, and plain HTTP, get the placeholder.
- Where a reply repeats the value, the guest sees the placeholder or asterisks.
- The real server needs a certificate that the daemon's host trusts. Otherwise
  it gets only the placeholder.
- The host decrypts the guest's connections to those hosts with the org's own
  CA, which is among every guest's system certificates. Java, or a container in
  the guest, must be given /dev/ramet-ca.pem.
- A secret opens no egress rule.`

func (a *app) secretCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "secret", Short: "Let machines use a token that they never see", Long: secretHelp},
		a.secretSetCommand(),
		listCommand(a, listing[api.Secret]{
			short:  "List the secrets",
			long:   "Their values are never shown. With --json it prints a list of secrets.",
			fetch:  (*ramet.Client).ListSecrets,
			header: []string{"NAME", "HOSTS", "PLACEHOLDER", "HEADERS"},
			row: func(secret api.Secret) []string {
				headers := cmp.Or(strings.Join(secret.Headers, " "), "credential headers")
				return []string{secret.Name, strings.Join(secret.Hosts, " "), secret.Placeholder, headers}
			},
		}),
		a.removeCommand("NAME", "Remove secrets", "", (*ramet.Client).RemoveSecret),
	)
}

const secretSetHelp = `Every new command in the org has the placeholder in the variable NAME. At least
one --host is needed. On a terminal, the value is asked for and not shown.
Setting a secret again changes its value at once, and keeps the placeholder.
With --json it prints the secret, without its value.

Without --header, the value goes into these headers:

`

func (a *app) secretSetCommand() *cobra.Command {
	var hosts, headers []string
	cmd := &cobra.Command{
		Use:     "set NAME",
		Short:   "Set a secret to the value on standard input",
		Long:    secretSetHelp + listItem(strings.Join(api.CredentialHeaders(), ", ")),
		Example: `  echo "$TOKEN" | ramet secret set API_TOKEN --host api.example.com`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				// The usual error would repeat the extra argument, which may be the secret's value.
				return invalid("the value goes on standard input, and not in an argument").
					WithHint("%s", strings.TrimSpace(cmd.Example))
			}
			return operandsInUsage(cmd, args)
		},
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if len(hosts) == 0 {
				return invalid("--host is missing").
					WithHint("Name the server that may get the value, such as api.example.com.")
			}
			value, err := a.readSecret()
			if err != nil {
				return err
			}
			return a.reportQuietly(client.SetSecret(ctx, args[0], api.SecretRequest{Value: value, Hosts: hosts, Headers: headers}))
		}),
	}
	cmd.Flags().Func("host", "put the value into HTTPS requests to this `NAME` or *.NAME (repeatable)", intoList(&hosts))
	cmd.Flags().Func("header", "put the value only into the header with this `NAME` (repeatable)", intoList(&headers))
	return cmd
}

// readSecret reads a secret's value from standard input, without echo if that is a terminal.
func (a *app) readSecret() (string, error) {
	if fd, ok := terminalFD(a.stdin); ok {
		a.note("Type the value, which is not shown:")
		value, err := term.ReadPassword(fd)
		return string(value), err
	}
	value, err := io.ReadAll(io.LimitReader(textfile.NewReader(a.stdin), maxSecretInput))
	return string(value), err
}
