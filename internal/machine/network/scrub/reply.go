package scrub

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// maxRewritten is the longest text of a stated length that is read whole, so that the length can be
// corrected. docs/reference/limits.md states it.
const maxRewritten = 64 << 10

// textType matches the media types in which a longer or shorter text does no harm.
var textType = regexp.MustCompile(`^(text/|application/(.*json|.*xml|x-www-form-urlencoded)\s*(;|$)|$)`)

// ErrUnknownCoding means that a body's Content-Encoding cannot be searched.
// The reply can still be used, and is treated as if it were not encoded.
var ErrUnknownCoding = errors.New("the reply's Content-Encoding cannot be searched for secrets")

// Reply hides the values in a reply's header and body. A body without a value keeps its bytes and its
// stated length. The caller must hide the trailers, once it has read the body.
//
// In text, the guest sees what Swaps.With was told to show. Where another length would break the
// body, it sees asterisks.
func (all Swaps) Reply(reply *http.Response) error {
	all.Header(reply.Header)
	all.Header(reply.Trailer)
	// An empty Status stands for the usual words of the status code.
	reply.Status = ""
	coding := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ","))
	switch {
	case reply.StatusCode == http.StatusSwitchingProtocols:
		all.upgraded(reply)
		return nil
	case reply.ContentLength == 0 || reply.Body == http.NoBody || reply.Request.Method == http.MethodHead:
		return nil
	case coding == "" || coding == "identity":
		return all.plain(reply)
	default:
		return all.compressed(reply, coding)
	}
}

// previewSize is how much of a body Preview reads.
const previewSize = 256 << 10

// Preview returns the start of a reply's body, decoded as far as it can be, and leaves the body whole.
func Preview(reply *http.Response) string {
	// If this read fails, so does the caller's.
	start, _ := io.ReadAll(io.LimitReader(reply.Body, previewSize))
	setBody(reply, io.MultiReader(bytes.NewReader(start), reply.Body))
	if newDecoder, found := decoders[strings.ToLower(reply.Header.Get("Content-Encoding"))]; found {
		if decoder, err := newDecoder(bufio.NewReader(bytes.NewReader(start))); err == nil {
			decoded, _ := io.ReadAll(io.LimitReader(decoder, previewSize))
			return string(decoded)
		}
	}
	return string(start)
}

// setBody replaces what is read from a reply's body. Closing it still closes the original.
func setBody(reply *http.Response, from io.Reader) {
	reply.Body = struct {
		io.Reader
		io.Closer
	}{from, reply.Body}
}

func (all Swaps) plain(reply *http.Response) error {
	kind := strings.ToLower(reply.Header.Get("Content-Type"))
	isText := textType.MatchString(kind) && reply.StatusCode != http.StatusPartialContent
	switch {
	case strings.HasPrefix(kind, "application/grpc") || strings.HasPrefix(kind, "application/connect+"):
		coding := cmp.Or(reply.Header.Get("Grpc-Encoding"), reply.Header.Get("Connect-Content-Encoding"))
		if newDecoder, found := decoders[coding]; found {
			setBody(reply, &compressedMessages{ctx: reply.Request.Context(), body: reply.Body, swaps: all, newDecoder: newDecoder})
		}
		setBody(reply, newStream(reply.Body, all.asMasks(), &messages{parse: parseGRPCHeader}))
	case !isText || reply.ContentLength > maxRewritten:
		setBody(reply, newStream(reply.Body, all.asMasks(), nil))
	case reply.ContentLength < 0:
		setBody(reply, newStream(reply.Body, all, nil))
	default:
		text, err := io.ReadAll(reply.Body)
		if err != nil {
			return err
		}
		text = all.hide(text)
		setBody(reply, bytes.NewReader(text))
		reply.ContentLength = int64(len(text))
		reply.Header.Set("Content-Length", strconv.Itoa(len(text)))
	}
	return nil
}

// compressed passes a compressed body as it is, for as long as it holds no value. If it has one near
// its start, the guest gets it decoded instead. If it has one later, reading it fails there with
// ErrCompressedValue.
func (all Swaps) compressed(reply *http.Response, coding string) error {
	newDecoder, found := decoders[coding]
	if !found {
		if err := all.plain(reply); err != nil {
			return err
		}
		return fmt.Errorf("%w: %s", ErrUnknownCoding, coding)
	}
	body := newCompressed(reply.Request.Context(), reply.Body, all, newDecoder)
	if err := body.check(); !errors.Is(err, ErrCompressedValue) {
		// The masks are for a body that turns out not to be compressed.
		setBody(reply, newStream(body, all.asMasks(), nil))
		return err
	}
	decoded, err := body.fromStart()
	if err != nil {
		return err
	}
	setBody(reply, decoded)
	reply.ContentLength = -1
	reply.Header.Del("Content-Length")
	reply.Header.Del("Content-Encoding")
	return all.plain(reply)
}

// upgraded hides the values in what a server sends after it has switched protocols.
func (all Swaps) upgraded(reply *http.Response) {
	conn, ok := reply.Body.(twoWay)
	if !ok {
		// The server named no protocol, so the reply has no body.
		return
	}
	var frames *messages
	if strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") {
		frames = &messages{parse: parseWebSocketHeader}
	}
	reply.Body = upgradedBody{conn, newStream(conn, all.asMasks(), frames)}
}

// twoWay is the body that net/http gives a reply that switches protocols.
type twoWay interface {
	io.ReadWriteCloser
	CloseWrite() error
}

type upgradedBody struct {
	twoWay
	hidden *stream
}

func (b upgradedBody) Read(p []byte) (int, error) { return b.hidden.Read(p) }
