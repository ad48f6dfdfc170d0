package network

import (
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"regexp"

	"github.com/ramet-vm/ramet/internal/machine/network/scrub"
)

// refuseRequest answers a request that is for another site than its connection, and ends the connection.
func refuseRequest(w http.ResponseWriter, name string) {
	w.Header().Set("Connection", "close")
	http.Error(w, "ramet: this connection is for "+name, http.StatusMisdirectedRequest)
}

// forwarder sends one of the guest's requests on and passes the reply back, and changes as little in
// them as it can.
type forwarder struct {
	transport http.RoundTripper
	// hidden is what the guest must not see in the reply. If it is empty, the other fields are not used.
	hidden scrub.Swaps
	// mustSearch refuses a reply that cannot be searched.
	mustSearch bool
	// cutShort is told why a reply had to be ended early.
	cutShort func(error)
}

// forward takes a request whose URL has the server's scheme and host.
func (f forwarder) forward(w http.ResponseWriter, r *http.Request) {
	// An opaque URL, or the target of CONNECT, would reach the server as it is, and could name any site.
	if r.URL.Opaque != "" || r.Method == http.MethodConnect {
		refuseRequest(w, r.URL.Host)
		return
	}
	proxy := &httputil.ReverseProxy{Transport: f.transport, ErrorLog: discardLog, Rewrite: keepRequest}
	proxy.ModifyResponse = func(reply *http.Response) error {
		// Whatever arrives is passed on at once. A reply without a body is not flushed, so that its
		// headers also end its stream. gRPC reports an error in such headers, and accepts no other form.
		if reply.ContentLength != 0 {
			proxy.FlushInterval = -1
		}
		return f.hideIn(reply)
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, "ramet: "+r.URL.Host+": "+f.hidden.Text(err.Error()), http.StatusBadGateway)
	}
	// Without this, HTTP/1 would drop the rest of the request when the reply starts. It cannot fail here.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(replyWriter{w, f.hidden}, r)
	// The header now has the trailers, which are sent when the handler returns.
	f.hidden.Header(w.Header())
}

// keepRequest undoes what a ReverseProxy changes on behalf of a server.
func keepRequest(p *httputil.ProxyRequest) {
	p.Out.URL.RawQuery = p.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, found := p.In.Header[name]; found {
			p.Out.Header[name] = values
		}
	}
	if ignoredUpgrade.MatchString(p.Out.Header.Get("Upgrade")) {
		p.Out.Header.Del("Upgrade")
		p.Out.Header.Del("Connection")
	}
}

// ignoredUpgrade matches the offers that are not passed on. After an upgrade to HTTP or TLS, requests
// and replies would pass unchecked. A server is free to ignore such an offer, so no client depends on it.
var ignoredUpgrade = regexp.MustCompile(`(?i)h2|http|tls`)

func (f forwarder) hideIn(reply *http.Response) error {
	if len(f.hidden) == 0 {
		return nil
	}
	err := f.hidden.Reply(reply)
	if errors.Is(err, scrub.ErrUnknownCoding) && !f.mustSearch {
		return nil
	}
	if reply.StatusCode != http.StatusSwitchingProtocols {
		reply.Body = watchedBody{reply.Body, f.cutShort}
	}
	return err
}

// watchedBody reports a body that was ended because it holds a value.
type watchedBody struct {
	io.ReadCloser
	cutShort func(error)
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, scrub.ErrCompressedValue) {
		b.cutShort(err)
	}
	return n, err
}

// replyWriter hides values in the 1xx replies that come before the real one, and keeps net/http from
// adding headers that the server did not send.
type replyWriter struct {
	http.ResponseWriter
	hidden scrub.Swaps
}

func (w replyWriter) WriteHeader(status int) {
	w.hidden.Header(w.Header())
	for _, name := range []string{"Date", "Content-Type"} {
		if _, found := w.Header()[name]; !found {
			w.Header()[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
