package api

import "time"

// FileType is the kind of an entry in a guest's file system.
type FileType string

// The types of entry.
const (
	FileRegular FileType = "file"
	FileFolder  FileType = "folder"
	FileSymlink FileType = "symlink"
	FileOther   FileType = "other"
)

// File describes a file, folder or other entry in a guest. JSON cannot hold text that is not UTF-8,
// so such a name or target is also given as bytes.
type File struct {
	Name        string    `json:"name" doc:"The entry's name."`
	NameBytes   []byte    `json:"name_bytes,omitempty" doc:"The exact bytes of the name, if it is not UTF-8."`
	Type        FileType  `json:"type" enum:"file,folder,symlink,other" doc:"What kind of entry it is."`
	Size        int64     `json:"size" doc:"The size, in bytes."`
	Mode        uint32    `json:"mode" doc:"The twelve permission bits."`
	UID         uint32    `json:"uid" doc:"The owner's user id."`
	GID         uint32    `json:"gid" doc:"The owning group's id."`
	Target      string    `json:"target,omitempty" doc:"For a symlink, the path that it points to."`
	TargetBytes []byte    `json:"target_bytes,omitempty" doc:"The exact bytes of the target, if it is not UTF-8."`
	ModifiedAt  time.Time `json:"modified_at" doc:"When the content was last changed."`
}

// FileList is the content of a folder, sorted by name.
type FileList struct {
	Items []File `json:"items" nullable:"false" doc:"The folder's entries."`
}
