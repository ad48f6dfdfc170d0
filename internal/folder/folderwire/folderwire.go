// Package folderwire gives the messages of package folder the form that they have on a WebSocket,
// for both of its ends. docs/reference/lending.md describes that form.
package folderwire

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/folder"
)

// MaxMessageBytes limits one message, and so the listing of one folder.
const MaxMessageBytes = 64 << 20

// ErrMalformed is in the chain of the error for a message that breaks the protocol.
var ErrMalformed = errors.New("malformed message")

// offsetSize is the size of the offset that starts a binary message.
const offsetSize = 8

// Report is a message from the daemon about the call itself. At most one field is set, and a message
// with none is a heartbeat.
type Report struct {
	Progress json.RawMessage `json:"progress,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
	Error    *api.Error      `json:"error,omitempty"`
}

// WriteRequest sends a request to the client.
func WriteRequest(ctx context.Context, conn *websocket.Conn, req folder.Request) error {
	if req.Op == folder.OpPiece {
		return writePiece(ctx, conn, req.Piece)
	}
	message := api.FolderRequest{
		Op: string(req.Op), Path: encodeName(req.Path), Mode: req.Mode, Size: req.Size,
		Target: encodeName(req.Target), Stamp: req.Stamp, Digest: req.Digest,
	}
	for _, path := range req.Paths {
		message.Paths = append(message.Paths, encodeName(path))
	}
	return wsjson.Write(ctx, conn, message)
}

// ReadRequest returns the daemon's next message. If that is a Report, the request has no Op.
func ReadRequest(ctx context.Context, conn *websocket.Conn) (folder.Request, Report, error) {
	var message struct {
		api.FolderRequest
		Report
	}
	piece, err := read(ctx, conn, &message)
	if piece.Data != nil {
		return folder.Request{Op: folder.OpPiece, Piece: piece}, Report{}, nil
	}
	var names nameDecoder
	req := folder.Request{
		Op: folder.Op(message.Op), Path: names.decode(message.Path), Mode: message.Mode, Size: message.Size,
		Target: names.decode(message.Target), Stamp: message.Stamp, Digest: message.Digest,
	}
	for _, path := range message.Paths {
		req.Paths = append(req.Paths, names.decode(path))
	}
	return req, message.Report, errors.Join(err, names.err)
}

// WriteAnswer sends an answer to the daemon.
func WriteAnswer(ctx context.Context, conn *websocket.Conn, answer folder.Answer) error {
	if answer.IsPiece() {
		return writePiece(ctx, conn, answer.Piece)
	}
	message := api.FolderAnswer{Digest: answer.Digest, Size: answer.Size, Failure: answer.Failure, Reason: string(answer.Reason)}
	for _, e := range answer.Entries {
		message.Entries = append(message.Entries, api.FolderEntry{
			Name: encodeName(e.Name), Type: api.FileType(e.Type), Mode: e.Mode, Size: e.Size,
			ModifiedNS: strconv.FormatInt(e.Modified, 10), Target: encodeName(e.Target), Stamp: e.Stamp, AgeMS: e.Age.Milliseconds(),
		})
	}
	return wsjson.Write(ctx, conn, message)
}

// ReadAnswer returns the client's next message.
func ReadAnswer(ctx context.Context, conn *websocket.Conn) (folder.Answer, error) {
	var message api.FolderAnswer
	piece, err := read(ctx, conn, &message)
	answer := folder.Answer{
		Piece: piece, Digest: message.Digest, Size: message.Size, Failure: message.Failure, Reason: folder.Reason(message.Reason),
		Entries: make([]folder.Entry, len(message.Entries)),
	}
	var names nameDecoder
	for i, e := range message.Entries {
		modified, err := strconv.ParseInt(e.ModifiedNS, 10, 64)
		if err != nil {
			return answer, fmt.Errorf("%w: modified_ns is %.40q", ErrMalformed, e.ModifiedNS)
		}
		answer.Entries[i] = folder.Entry{
			Name: names.decode(e.Name), Type: folder.Type(e.Type), Mode: e.Mode, Size: e.Size,
			Modified: modified, Target: names.decode(e.Target), Stamp: e.Stamp, Age: time.Duration(e.AgeMS) * time.Millisecond,
		}
	}
	return answer, errors.Join(err, names.err)
}

// encodeName gives a name, which need not be UTF-8, a form that JSON can hold.
func encodeName(name string) string { return base64.StdEncoding.EncodeToString([]byte(name)) }

// nameDecoder undoes encodeName, and remembers a failure.
type nameDecoder struct{ err error }

func (d *nameDecoder) decode(text string) string {
	name, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		d.err = fmt.Errorf("%w: %.40q is not base64", ErrMalformed, text)
	}
	return string(name)
}

func writePiece(ctx context.Context, conn *websocket.Conn, p folder.Piece) error {
	message := binary.BigEndian.AppendUint64(make([]byte, 0, offsetSize+len(p.Data)), uint64(p.Offset))
	return conn.Write(ctx, websocket.MessageBinary, append(message, p.Data...))
}

// read returns a binary message as a piece, and decodes a text message into what text points to.
func read(ctx context.Context, conn *websocket.Conn, text any) (folder.Piece, error) {
	kind, message, err := conn.Read(ctx)
	if err != nil {
		return folder.Piece{}, err
	}
	if kind == websocket.MessageText {
		if err := json.Unmarshal(message, text); err != nil {
			return folder.Piece{}, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		return folder.Piece{}, nil
	}
	if size := len(message) - offsetSize; size < 1 || size > folder.MaxPiece {
		return folder.Piece{}, fmt.Errorf("%w: a piece of %d bytes", ErrMalformed, size)
	}
	return folder.Piece{Offset: int64(binary.BigEndian.Uint64(message)), Data: message[offsetSize:]}, nil
}
