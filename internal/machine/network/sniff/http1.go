package sniff

import (
	"bytes"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Request is the head of a request in HTTP/1.
//
// net/http's parser is not used for it. That parser mends what servers read in different ways, and a
// client could use such a difference to hide one request inside another.
type Request struct {
	// Head is the request line and the headers, as they were sent.
	Head   []byte
	Method string
	// Host is the Host header, with its port if it has one. It may be empty.
	Host string
	// Destination is the host and the port in the request line, or empty if that has only a path. A
	// request to a proxy has a destination.
	Destination string
	// Upgrade lists the protocols to which the client offers to switch, and is usually empty.
	Upgrade string

	// length is the size of the body, unless the body is chunked.
	length  int64
	chunked bool
}

var (
	requestLine = regexp.MustCompile(`^([!-~]+) ([^\x00-\x20]+) HTTP/1\.([01])$`)
	chunkLine   = regexp.MustCompile(`^([0-9a-fA-F]{1,15})(;[^\r\n"]*|;[^\r\n"]*"[^\r\n"]*")?\r\n$`)
)

// Request looks at the next message, which Recognize has found to be HTTP1.
func (v *Valve) Request() (*Request, error) {
	start := len(v.held) - len(bytes.TrimLeft(v.held, "\r\n"))
	lines, end, err := v.peekLines(start)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, ErrUnclear
	}
	parts := requestLine.FindStringSubmatch(lines[0])
	header, ok := parseHeader(lines[1:])
	if parts == nil || !ok || len(header["Host"]) > 1 {
		return nil, ErrUnclear
	}
	r := &Request{Head: bytes.Clone(v.held[:end]), Method: parts[1], Host: header.Get("Host")}
	r.Upgrade = header.Get("Upgrade")
	if !r.setDestination(parts[2]) || !r.setBodySize(header, parts[3] == "1") {
		return nil, ErrUnclear
	}
	return r, nil
}

// peekLine returns the line that starts at an offset in the current message, with its ending.
func (v *Valve) peekLine(offset int) (string, error) {
	for searched := offset; ; {
		if i := bytes.IndexByte(v.held[searched:], '\n'); i >= 0 {
			return string(v.held[offset : searched+i+1]), nil
		}
		searched = len(v.held)
		if err := v.fill(); err != nil {
			return "", err
		}
	}
}

// peekLines returns the lines from an offset to the next empty line, and the offset after that. The
// lines must all end in the same way, and come without their endings.
func (v *Valve) peekLines(offset int) (lines []string, end int, _ error) {
	var firstHadCR bool
	for {
		line, err := v.peekLine(offset)
		if err != nil {
			return nil, 0, err
		}
		offset += len(line)
		line, hasCR := strings.CutSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if len(lines) == 0 {
			firstHadCR = hasCR
		}
		if hasCR != firstHadCR {
			return nil, 0, ErrUnclear
		}
		if line == "" {
			return lines, offset, nil
		}
		lines = append(lines, line)
	}
}

func parseHeader(lines []string) (_ http.Header, ok bool) {
	header := http.Header{}
	for _, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, false
		}
		header.Add(name, strings.Trim(value, " \t"))
	}
	return header, true
}

// setDestination reads the target in the request line.
func (r *Request) setDestination(target string) (ok bool) {
	if r.Method == http.MethodConnect {
		r.Destination = target
		return true
	}
	if strings.HasPrefix(target, "/") || target == "*" {
		return true
	}
	u, err := url.Parse(target)
	if err != nil || u.Host == "" || u.User != nil {
		return false
	}
	r.Destination = u.Host
	if u.Port() == "" && u.Scheme == "http" {
		r.Destination += ":80"
	}
	return true
}

// setBodySize reads how long the body is. The header must say that in only one way.
func (r *Request) setBodySize(header http.Header, mayBeChunked bool) (ok bool) {
	lengths, codings := header["Content-Length"], header["Transfer-Encoding"]
	switch {
	case len(lengths)+len(codings) > 1:
		return false
	case len(codings) == 1:
		r.chunked = true
		return mayBeChunked && strings.EqualFold(codings[0], "chunked")
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 63)
		r.length = int64(length)
		return err == nil
	default:
		return true
	}
}

// PassRequest passes the request that Request returned, and its body.
func (v *Valve) PassRequest(r *Request) error {
	if err := v.pass(int64(len(r.Head))); err != nil {
		return err
	}
	if r.chunked {
		return v.passChunks()
	}
	return v.pass(r.length)
}

func (v *Valve) passChunks() error {
	const ending = "\r\n"
	for {
		line, err := v.peekLine(0)
		if err != nil {
			return err
		}
		parts := chunkLine.FindStringSubmatch(line)
		if parts == nil {
			return ErrUnclear
		}
		// The pattern admits only numbers that fit.
		size, _ := strconv.ParseInt(parts[1], 16, 64)
		if size == 0 {
			return v.passLastChunk()
		}
		if err := v.pass(int64(len(line)) + size); err != nil {
			return err
		}
		next, err := v.peek(len(ending))
		if err != nil {
			return err
		}
		if string(next) != ending {
			return ErrUnclear
		}
		if err := v.pass(int64(len(ending))); err != nil {
			return err
		}
	}
}

// passLastChunk passes the line of the empty chunk, and the trailers after it.
func (v *Valve) passLastChunk() error {
	lines, end, err := v.peekLines(0)
	if err != nil {
		return err
	}
	if _, ok := parseHeader(lines[1:]); !ok {
		return ErrUnclear
	}
	return v.pass(int64(end))
}
