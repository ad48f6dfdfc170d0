package guestproto

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/ramet-vm/ramet/internal/sparse"
)

// This file sends and receives the content of a file in a job.

// HolesVersion is the first version of the protocol that has Hole.
const HolesVersion = 3

// Hole is a part of a file's content that reads as zeros, and need not be stored.
type Hole struct{ Length int64 }

// maxHole bounds a Hole, and so the work that one small message can ask of its receiver.
const maxHole = 1 << 30

func (*Hole) kind() byte { return 44 }

func (m *Hole) fields(c *codec) { number(c, &m.Length) }

// extents encodes or decodes a field as a count, and that many offsets and lengths.
func extents(c *codec, field *[]sparse.Extent) {
	n := c.length(len(*field))
	if c.decoding && n > 0 {
		*field = make([]sparse.Extent, n)
	}
	for i := range *field {
		number(c, &(*field)[i].Offset)
		number(c, &(*field)[i].Length)
	}
}

// SendContent sends all of r as one file's content, and returns its size.
func (j *Job) SendContent(r io.Reader) (size int64, err error) {
	j.contentBuf = slices.Grow(j.contentBuf, MaxData)[:MaxData]
	err = j.SendSparse(func(w sparse.Writer) (err error) {
		// Without its WriteTo, if it has one, r is read into the buffer.
		size, err = io.CopyBuffer(w, struct{ io.Reader }{r}, j.contentBuf)
		return err
	})
	return size, err
}

// SendSparse sends what fill writes as one file's content. If the job has Holes, blocks of zeros go as
// holes too. Otherwise holes go as zeros.
func (j *Job) SendSparse(fill func(sparse.Writer) error) error {
	content := &contentWriter{job: j}
	w := sparse.FillHoles(content)
	if j.Holes {
		w = sparse.SkipZeros(content)
	}
	if err := fill(w); err != nil {
		return err
	}
	if err := content.sendHole(); err != nil {
		return err
	}
	return j.Send(&Chunk{})
}

// contentWriter sends Chunks and Holes.
type contentWriter struct {
	job *Job
	// hole is the length that was skipped and not yet sent.
	hole int64
}

func (w *contentWriter) Write(p []byte) (written int, err error) {
	if err := w.sendHole(); err != nil {
		return 0, err
	}
	for data := range slices.Chunk(p, MaxData) {
		if err := w.job.Send(&Chunk{data}); err != nil {
			return written, err
		}
		written += len(data)
	}
	return written, nil
}

func (w *contentWriter) Skip(length int64) error {
	for length >= maxHole-w.hole {
		length -= maxHole - w.hole
		w.hole = maxHole
		if err := w.sendHole(); err != nil {
			return err
		}
		// Holes would take very long to fill the buffer, and only a write shows that the job has ended.
		if err := w.job.Flush(); err != nil {
			return err
		}
	}
	w.hole += length
	return nil
}

func (w *contentWriter) sendHole() error {
	if w.hole == 0 {
		return nil
	}
	hole := &Hole{Length: w.hole}
	w.hole = 0
	return w.job.Send(hole)
}

// ReceiveContent writes one file's content to w, with zeros for its holes.
func (j *Job) ReceiveContent(w io.Writer) error { return j.ReceiveSparse(sparse.FillHoles(w)) }

// ReceiveFile writes one file's content to an empty regular file, and keeps its holes.
func (j *Job) ReceiveFile(f *os.File) error { return sparse.WriteFile(f, j.ReceiveSparse) }

// ReceiveSparse writes one file's data and holes to w.
func (j *Job) ReceiveSparse(w sparse.Writer) error {
	for {
		m, err := Next[Message](j)
		if err != nil {
			return unexpectedEOF(err)
		}
		switch m := m.(type) {
		case *Chunk:
			if len(m.Data) == 0 {
				return nil
			}
			_, err = w.Write(m.Data)
		case *Hole:
			if !j.Holes || m.Length < 0 || m.Length > maxHole {
				return fmt.Errorf("%w: a hole of %d bytes", ErrViolation, m.Length)
			}
			err = w.Skip(m.Length)
		default:
			err = fmt.Errorf("%w: %T in a file's content", ErrViolation, m)
		}
		if err != nil {
			return err
		}
	}
}
