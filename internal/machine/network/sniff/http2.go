package sniff

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	frameHeaderSize = 9
	// A client's table of headers starts at the first size, and its server may allow it a larger one.
	firstTableSize, maxTableSize = 4 << 10, 64 << 10
)

// PassHTTP2 passes the rest of a connection that Recognize has found to be HTTP2. It calls check with
// the host of each request first, and stops with check's error. At the client's end it returns io.EOF.
func (v *Valve) PassHTTP2(check func(host string) error) error {
	preface, err := v.peek(len(http2.ClientPreface))
	if err != nil {
		return err
	}
	if string(preface) != http2.ClientPreface {
		return ErrUnclear
	}
	message := &lookAhead{valve: v}
	framer := http2.NewFramer(nil, message)
	framer.SetMaxReadFrameSize(maxHeld)
	framer.MaxHeaderListSize = maxHeld
	framer.ReadMetaHeaders = hpack.NewDecoder(firstTableSize, nil)
	framer.ReadMetaHeaders.SetAllowedMaxDynamicTableSize(maxTableSize)

	for size := len(preface); ; {
		if err := v.pass(int64(size)); err != nil {
			return err
		}
		header, err := v.peekFrameHeader()
		if err != nil {
			return err
		}
		size = frameHeaderSize + int(header.Length)
		if header.Type != http2.FrameHeaders {
			continue
		}
		// The framer also reads the frames that continue the headers.
		message.offset = 0
		frame, err := framer.ReadFrame()
		if err != nil {
			return message.failure()
		}
		if err := checkHosts(frame.(*http2.MetaHeadersFrame), check); err != nil {
			return err
		}
		size = message.offset
	}
}

func (v *Valve) peekFrameHeader() (http2.FrameHeader, error) {
	start, err := v.peek(frameHeaderSize)
	if errors.Is(err, ErrUnclear) && len(v.held) == 0 {
		err = io.EOF
	}
	if err != nil {
		return http2.FrameHeader{}, err
	}
	return http2.ReadFrameHeader(bytes.NewReader(start))
}

// checkHosts calls check with each host in a request's headers, or with "" if they have none.
func checkHosts(frame *http2.MetaHeadersFrame, check func(host string) error) error {
	if frame.Truncated {
		return ErrUnclear
	}
	var named bool
	for _, field := range frame.Fields {
		if field.Name != ":authority" && field.Name != "host" {
			continue
		}
		named = true
		if err := check(field.Value); err != nil {
			return err
		}
	}
	if trailers := len(frame.PseudoFields()) == 0; named || trailers {
		return nil
	}
	return check("")
}
