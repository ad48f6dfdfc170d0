package network

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/machine/network/scrub"
)

// forwardThroughProxy serves a connection in plain HTTP, by giving each request to the host's proxy.
// Every request must name the same site as the first, since it is sent to the route's target.
func (in *inspection) forwardThroughProxy(r route, first site) {
	transport := in.stack.host.newProxyTransport(r.proxy)
	transport.loginRefused = func() {
		in.stack.listRefusal(r.to.String(), proxyError{answered(http.StatusProxyAuthRequired)}.Error())
	}
	defer transport.CloseIdleConnections()
	serveHTTP(in.c.life, takeGuest(in.guest, in.valve), func(w http.ResponseWriter, request *http.Request) {
		if in.checkHost(request.Host) != nil || parseSite(request.Host) != first {
			refuseRequest(w, r.to.String())
			return
		}
		request = request.Clone(request.Context())
		// The proxy goes where Host says. It might complete a short name in another way than the host.
		request.Host = strings.TrimSuffix(r.to.String(), ":80")
		request.URL.Scheme = "http"
		request.URL.Host = request.Host
		forwarder{transport: transport}.forward(w, request)
	})
}

// proxyTransport sends requests through the host's proxy, and keeps the proxy's login out of replies.
type proxyTransport struct {
	*http.Transport
	// signsOfLogin are texts that a page has if it repeats the login. It is empty if there is no login.
	signsOfLogin []string
	// loginRefused is called when the proxy wants another login. Its other refusals cannot be told from
	// a server's.
	loginRefused func()
}

func (h *Host) newProxyTransport(proxy *url.URL) proxyTransport {
	t := proxyTransport{Transport: h.newTransport(), loginRefused: func() {}}
	t.Proxy = http.ProxyURL(proxy)
	t.DialContext = h.Dial
	if proxy.User == nil {
		return t
	}
	// No sign depends on the password. Otherwise a guest could test guesses, by fetching a page of them.
	t.signsOfLogin = []string{"Proxy-Authorization"}
	const shortestSign = 4
	if encodedUser := len(proxy.User.Username()+":") * 4 / 3; encodedUser >= shortestSign {
		t.signsOfLogin = append(t.signsOfLogin, encodeLogin(proxy.User)[:encodedUser])
	}
	return t
}

var errTrace = errors.New("TRACE would show the login of the host's proxy")

func (t proxyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	hasLogin := len(t.signsOfLogin) > 0
	if hasLogin && strings.EqualFold(r.Method, http.MethodTrace) {
		return nil, errTrace
	}
	reply, err := t.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusProxyAuthRequired {
		t.loginRefused()
	}
	if !hasLogin || reply.StatusCode < http.StatusBadRequest {
		return reply, nil
	}
	// Some proxies repeat the request that they got in their error pages.
	page := strings.ToLower(fmt.Sprint(reply.Header) + scrub.Preview(reply))
	if slices.ContainsFunc(t.signsOfLogin, func(sign string) bool { return strings.Contains(page, strings.ToLower(sign)) }) {
		_ = reply.Body.Close()
		reply.Header = http.Header{"Content-Type": {"text/plain"}}
		reply.ContentLength = -1
		reply.Body = io.NopCloser(strings.NewReader("ramet: this page is left out, because it shows the login of the host's proxy\n"))
	}
	return reply, nil
}
