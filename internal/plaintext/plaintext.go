// Package plaintext holds the rule for links that are not encrypted. They may be used on the loopback,
// and elsewhere only if the user has said that something else protects them.
//
// The Python and TypeScript SDKs have the same rule, and sdk/conformance/plaintext.json has the cases
// that all three must agree on.
package plaintext

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// Variable is the environment variable with which a user says that something else protects the links.
const Variable = "RAMET_ALLOW_PLAINTEXT"

// AllowedByEnv reads Variable. A value that is not clearly yes or no is an error, so that a word
// such as "off" is never taken for consent.
func AllowedByEnv() (bool, error) {
	switch value := strings.TrimSpace(os.Getenv(Variable)); strings.ToLower(value) {
	case "1", "true":
		return true, nil
	case "", "0", "false":
		return false, nil
	default:
		return false, api.Errorf(api.CodeInvalidRequest, "%s is %q", Variable, value).WithHint("Set it to 1, or unset it.")
	}
}

// IsLoopback reports whether a host is localhost, in 127.0.0.0/8, or ::1. It looks up no name, because
// the answer could be another one when the host is dialled.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return strings.ToLower(host) == "localhost"
	}
	return address.IsLoopback() && !address.Is4In6()
}

// Exposes reports whether a request to a URL would cross a network unencrypted.
func Exposes(u *url.URL) bool { return u.Scheme == "http" && !IsLoopback(u.Hostname()) }

// Proxy is http.ProxyFromEnvironment, except that no spelling of the loopback goes to a proxy, which
// may be on another computer.
func Proxy(req *http.Request) (*url.URL, error) {
	if IsLoopback(req.URL.Hostname()) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

// Refusal returns the error for a link that the rule forbids. Its hint has both ways forward: safeWay,
// which is one or more sentences on how to encrypt the link, and the way to allow it.
func Refusal(cause, safeWay string) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, "%s", cause).
		WithHint("%s If something else protects the link, such as a VPN, give --allow-plaintext or set %s=1.", safeWay, Variable)
}
