package sniff

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"regexp"

	"golang.org/x/net/http/httpguts"
)

// Protocol is what a client speaks.
type Protocol int

const (
	// Other is any protocol that names no site, such as SSH or Postgres.
	Other Protocol = iota
	TLS
	HTTP1
	// HTTP2 is HTTP/2 without TLS.
	HTTP2
)

// Recognize tells the protocol of the client's next message. It returns io.EOF if there is none.
//
// Whatever a lenient server might take for TLS or HTTP counts as that, even if it is malformed.
func (v *Valve) Recognize() (Protocol, error) {
	for {
		if protocol, known := recognize(v.held); known {
			return protocol, nil
		}
		if err := v.send(len(v.held)); err != nil {
			return Other, err
		}
		err := v.fill()
		switch {
		case err == nil:
		case !errors.Is(err, ErrUnclear):
			return Other, err
		case v.readErr == nil:
			// The first line is too long to hold, and may yet turn out to be a request's.
			return HTTP1, nil
		case len(bytes.TrimSpace(v.held)) == 0:
			return Other, io.EOF
		default:
			return recognizeLine(v.held), nil
		}
	}
}

// AwaitProtocol reads until Recognize can answer at once, and sends the server nothing meanwhile. The
// valve can still be used if a read fails, as it does when its deadline passes.
func (v *Valve) AwaitProtocol() error {
	for len(v.held) < maxHeld {
		if _, known := recognize(v.held); known {
			break
		}
		if err := v.read(); err != nil {
			return err
		}
	}
	return nil
}

// signatureSize is how many bytes tell TLS from other binary protocols.
const signatureSize = 6

// recognize tells the protocol from the start of a message. known is false if that needs more bytes.
func recognize(start []byte) (_ Protocol, known bool) {
	text := bytes.TrimLeft(start, " \t\r\n")
	if len(text) == 0 {
		return Other, false
	}
	if httpguts.IsTokenRune(rune(text[0])) {
		line, _, whole := bytes.Cut(text, []byte("\n"))
		if isBinary := bytes.IndexByte(line, 0) >= 0; !whole && !isBinary {
			return Other, false
		}
		return recognizeLine(line), true
	}
	if len(start) < signatureSize {
		return Other, false
	}
	if isTLS(start) {
		return TLS, true
	}
	return Other, true
}

// requestStart matches a line that ends in an HTTP version, or one without that has a method and a path.
var requestStart = regexp.MustCompile(`^\s*([!-~]+\s(.*\s)?(?i:HTTP)/[\d.]+[\s\x00]*$|[A-Z_-]+\s+(/|(?i:https?)://))`)

func recognizeLine(line []byte) Protocol {
	switch {
	case bytes.HasPrefix(line, []byte("PRI * HTTP/2.0")):
		return HTTP2
	case requestStart.Match(line):
		return HTTP1
	default:
		return Other
	}
}

// isTLS reports whether a server could take these bytes for the start of TLS.
func isTLS(b []byte) bool {
	const firstRecordType, lastRecordType, majorVersion, clientHello = 0x14, 0x17, 3, 1
	if b[0]&0x80 != 0 {
		// Servers still accept a hello in the form of SSL 2, which has no name.
		return b[2] == clientHello && b[3] == majorVersion && b[4] <= 4
	}
	// Servers skip a warning before the hello, and some take any low version in the first record. A
	// warning's first byte is 1, like a hello's. The checks are no wider than that, because protocols
	// such as MySQL's start with a length, which can equal a record's type.
	return firstRecordType <= b[0] && b[0] <= lastRecordType && (b[1] == majorVersion || b[1] < 0x10 && b[5] == clientHello)
}

// IsQUIC reports whether a UDP datagram is a packet of a QUIC handshake.
func IsQUIC(datagram []byte) bool {
	const longHeader = 0x80
	if len(datagram) < 5 || datagram[0]&longHeader == 0 {
		return false
	}
	const version1, version2, drafts, meta = 1, 0x6b3343cf, 0xff0000, 0xfaceb0
	version := binary.BigEndian.Uint32(datagram[1:])
	google := bytes.HasPrefix(datagram[1:], []byte("Q0")) || bytes.HasPrefix(datagram[1:], []byte("T0"))
	return version == version1 || version == version2 || version>>8 == drafts || version>>8 == meta || google
}
