package cli

import (
	"fmt"
	"strings"

	"github.com/ramet-vm/ramet/internal/daemon"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

// clientVariables are the environment variables that decide which daemon a command talks to. The Go
// SDK reads them.
var clientVariables = []daemon.Setting{
	{
		Name:    "RAMET_URL",
		Default: "the private daemon",
		Meaning: "The URL of the daemon to use. Beyond the loopback it must be an HTTPS URL.",
	},
	{
		Name:    "RAMET_API_KEY",
		Default: "none",
		Meaning: "The key that is sent to RAMET_URL as a bearer token.",
	},
	{
		Name:    "RAMET_CA_FILE",
		Default: "the system's certificates",
		Meaning: "A PEM file of the certificates to trust for RAMET_URL.",
	},
	{
		Name:    plaintext.Variable,
		Default: "0",
		Meaning: "Set it to 1 if something else protects the network, such as a VPN. A client then takes a plain HTTP " +
			"URL beyond the loopback, which is localhost, 127.0.0.0/8 and ::1. A daemon then listens there without " +
			"TLS, and signs in to Postgres, S3 and registries without it. Every command takes it as --allow-plaintext too.",
	},
	{
		Name:    "RAMET_ORG",
		Default: "the org named default",
		Meaning: "The org in which the operator acts.",
	},
	{
		Name:    "RAMET_BIN",
		Default: "ramet on PATH",
		Meaning: "The program that the SDKs run to start the private daemon. The command line always runs itself.",
	},
}

const daemonVariablesHelp = `The daemon reads the following variables when it starts, so run "ramet stop"
after you change one. Clients also read RAMET_HOME, to find the private daemon.`

const networkVariablesHelp = `The daemon also reads HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in either case, and
SSL_CERT_FILE and SSL_CERT_DIR. They apply to its guests as they do to itself.`

const awsVariablesHelp = `A fleet's host also reads AWS_ENDPOINT_URL and AWS_REGION to find its S3 server,
which by default is Amazon's. AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and
AWS_SESSION_TOKEN give keys that may list, read, write and delete there. At
Amazon, the role of the host or the pod is used if they are not set.`

// describeEnvironment returns the text of `ramet help environment`.
func describeEnvironment() string {
	return "These variables choose the daemon that a client talks to.\n\n" +
		listVariables(clientVariables) + "\n" +
		daemonVariablesHelp + "\n\n" +
		listVariables(daemon.Settings) + "\n" +
		networkVariablesHelp + "\n\n" +
		awsVariablesHelp
}

func listVariables(variables []daemon.Setting) string {
	var list strings.Builder
	for _, variable := range variables {
		list.WriteString(listItem(fmt.Sprintf("%s: %s Default: %s.", variable.Name, variable.Meaning, variable.Default)))
	}
	return list.String()
}
