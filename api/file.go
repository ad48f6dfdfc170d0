package api

import "time"

// FileType is what kind of thing a name in a guest is.
type FileType string

// The types.
const (
	FileRegular FileType = "file"
	FileFolder  FileType = "folder"
	FileSymlink FileType = "symlink"
	FileOther   FileType = "other"
)

// File describes a name in a guest. JSON cannot hold text that is not UTF-8, so
// such a name or target comes as bytes too.
type File struct {
	Name        string    `json:"name"`
	NameBytes   []byte    `json:"name_bytes,omitempty" doc:"Set if the name is not UTF-8."`
	Type        FileType  `json:"type" enum:"file,folder,symlink,other"`
	Size        int64     `json:"size"`
	Mode        uint32    `json:"mode" doc:"The twelve permission bits."`
	UID         uint32    `json:"uid"`
	GID         uint32    `json:"gid"`
	Target      string    `json:"target,omitempty" doc:"Of a symlink."`
	TargetBytes []byte    `json:"target_bytes,omitempty" doc:"Set if the target is not UTF-8."`
	ModifiedAt  time.Time `json:"modified_at"`
}

// FileList is a folder's content, by name.
type FileList struct {
	Items []File `json:"items" nullable:"false"`
}
