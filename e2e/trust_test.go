package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// earlyClient reads the system's hashed folder of certificates and its bundle, and then makes a
// request with each whenever it is given a URL.
const earlyClient = `import ssl, urllib.request
stores = [ssl.create_default_context(capath="/etc/ssl/certs"),
          ssl.create_default_context(cafile="/etc/ssl/certs/ca-certificates.crt")]
open("/dev/answer", "w").close()
url = open("/dev/ask").read()
with open("/dev/answer", "w") as answer:
    for store in stores:
        print(urllib.request.urlopen(url, context=store).read().decode(), file=answer)`

func TestAGuestTrustsItsHostAndItsOrgWithoutATraceInTheDiff(t *testing.T) {
	heavy(t)
	hello := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "hello") }
	oldPort, oldCA := serveTLS(t, &record{}, hello)
	newPort, newCA := serveTLS(t, &record{}, hello)
	resolver, _ := serveNames(t)
	h := newFastHost(t, resolver, "SSL_CERT_FILE="+oldCA)
	b := h.ok("spawn", "--network", "open", "--allow", "127.0.0.1:"+oldPort, "--allow", "127.0.0.1:"+newPort)
	fetch := func(port string) string {
		return h.sh(b, "env -i curl -s https://other.test:"+port+" || echo refused $?")
	}
	equal(t, "a server of the host's CA", fetch(oldPort), "hello")

	h.sh(b, "mkfifo /dev/ask /dev/answer; env -i python3 -c '"+earlyClient+"' & cat /dev/answer")
	h.feed(strings.NewReader("a-long-real-value"), "secret", "set", "TOKEN", "--host", "api.test")
	equal(t, "a program that is older than the secret",
		h.sh(b, "echo https://api.test:"+oldPort+" >/dev/ask; cat /dev/answer"), "hello\nhello")

	h.restart(resolver, "SSL_CERT_FILE="+newCA)
	equal(t, "a server of the host's new CA", fetch(newPort), "hello")
	equal(t, "a server of the withdrawn CA", fetch(oldPort), "refused 60")

	h.sh(b, "echo '# mine' >>/etc/ssl/certs/ca-certificates.crt")
	changes := asJSON[api.Diff](h, "diff", h.show(b).Base, b, "--path", "/etc").Files
	equal(t, "the changes since the spawn", len(changes), 1)
	equal(t, "the patch's added lines", strings.Count(changes[0].Patch, "\n+"), 2)
	has(t, changes[0].Patch, "\n+# mine\n")
}

// This is light enough for the lab, where it shows that each driver's link carries the certificates.
func TestANewMachineHasItsHostsCertificates(t *testing.T) {
	_, ca := serveTLS(t, &record{}, http.NotFound)
	h := newHost(t, "SSL_CERT_FILE="+ca)
	aLine := strings.Split(string(must(os.ReadFile(ca))), "\n")[3]
	equal(t, "in the bundle", h.ok("exec", h.ok("spawn"), "--", "grep", "-cF", aLine, "/etc/ssl/certs/ca-certificates.crt"), "1")
}
