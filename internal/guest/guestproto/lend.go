package guestproto

import "github.com/ramet-vm/ramet/internal/folder"

// In OpLend and OpLendRecord, the host sends FolderRequests until it closes the stream, and the agent
// answers them as package folder describes.

// LendVersion is the first version of the protocol that has OpLend, OpLendRecord and OpWatchFolders.
const LendVersion = 3

// RecordFolder holds a folder for the record of each sync. It is on the disk, beneath the mount at
// /dev. So it is part of every commit and outlasts a cold boot, but no program sees it.
const RecordFolder = "/dev/.ramet-sync"

type (
	// FolderRequest is a request about a lent folder. Its Paths are not sent.
	FolderRequest folder.Request
	// FolderAnswer is an answer to a FolderRequest. Its Entries come before it, as FolderEntries.
	FolderAnswer folder.Answer
	// FolderEntry is one entry of the next FolderAnswer.
	FolderEntry folder.Entry
)

func (*FolderRequest) kind() byte { return 41 }
func (*FolderAnswer) kind() byte  { return 42 }
func (*FolderEntry) kind() byte   { return 43 }

func (m *FolderRequest) fields(c *codec) {
	text(c, (*string)(&m.Op))
	text(c, &m.Path)
	number(c, &m.Mode)
	number(c, &m.Size)
	text(c, &m.Target)
	text(c, &m.Stamp)
	text(c, &m.Digest)
	number(c, &m.Piece.Offset)
	text(c, &m.Piece.Data)
}

func (m *FolderAnswer) fields(c *codec) {
	number(c, &m.Piece.Offset)
	text(c, &m.Piece.Data)
	text(c, &m.Digest)
	number(c, &m.Size)
	text(c, &m.Stamp)
	text(c, &m.Failure)
	text(c, (*string)(&m.Reason))
}

func (m *FolderEntry) fields(c *codec) {
	text(c, &m.Name)
	text(c, (*string)(&m.Type))
	number(c, &m.Mode)
	number(c, &m.Size)
	number(c, &m.Modified)
	text(c, &m.Target)
	text(c, &m.Stamp)
	number(c, &m.Age)
}

// ServeFolder passes each FolderRequest of a job to serve, which is like folder.Lender.Serve. It
// returns only when the stream ends.
func (j *Job) ServeFolder(serve func(folder.Request, func(folder.Answer) error) error) error {
	for {
		// Answers may wait in the buffer only while more requests do.
		if j.in.Buffered() == 0 {
			if err := j.Flush(); err != nil {
				return err
			}
		}
		req, err := Next[*FolderRequest](j)
		if err != nil {
			return err
		}
		if err := serve(folder.Request(*req), j.sendAnswer); err != nil {
			return err
		}
	}
}

func (j *Job) sendAnswer(answer folder.Answer) error {
	for i := range answer.Entries {
		if err := j.Send((*FolderEntry)(&answer.Entries[i])); err != nil {
			return err
		}
	}
	return j.Send((*FolderAnswer)(&answer))
}
