package api

// FolderRequest is what the daemon asks of a client that lends it a folder. Each path is a relative
// path with slashes in base64, and the empty path is the folder itself.
type FolderRequest struct {
	Op     string   `json:"op,omitempty" enum:"list,summarize,digest,read,stage,write,mkdir,symlink,chmod,remove" doc:"What to do."`
	Path   string   `json:"path,omitempty" doc:"The entry to do it to, in base64."`
	Paths  []string `json:"paths,omitempty" doc:"For summarize, the folders, each in base64."`
	Mode   uint32   `json:"mode,omitempty" doc:"For write, mkdir and chmod, the permission bits."`
	Size   int64    `json:"size,omitempty" doc:"For write, the file's size in bytes."`
	Target string   `json:"target,omitempty" doc:"For symlink, what the link points to, in base64."`
	Stamp  string   `json:"stamp,omitempty" doc:"For a change, the stamp that the entry must have. Without one, nothing may be at the path."`
	Digest string   `json:"digest,omitempty" doc:"For a change, the SHA-256 in hex that the file must also have."`
}

// FolderAnswer is a client's answer to one FolderRequest.
type FolderAnswer struct {
	Entries []FolderEntry `json:"entries,omitempty" doc:"For list, the folder's entries in any order."`
	Digest  string        `json:"digest,omitempty" doc:"For digest and summarize, the SHA-256 in hex."`
	Size    int64         `json:"size,omitempty" doc:"For read, the file's size in bytes."`
	Failure string        `json:"failure,omitempty" doc:"Why the request failed, in words for a person."`
	Reason  string        `json:"reason,omitempty" enum:"missing,changed" doc:"Set with failure if the path does not exist, or if a change's condition does not hold."`
}

// FolderEntry describes one name in a lent folder, without following a symlink.
type FolderEntry struct {
	Name       string   `json:"name" doc:"The entry's name, in base64."`
	Type       FileType `json:"type" enum:"file,folder,symlink,other" doc:"What kind of entry it is."`
	Mode       uint32   `json:"mode" doc:"The twelve permission bits."`
	Size       int64    `json:"size" doc:"The size, in bytes."`
	ModifiedNS string   `json:"modified_ns" doc:"When the content was last changed, in nanoseconds since 1970, in decimal."`
	Target     string   `json:"target,omitempty" doc:"For a symlink, what it points to, in base64."`
	Stamp      string   `json:"stamp" doc:"A text that changes whenever the entry does. For a folder it is always the word folder."`
	AgeMS      int64    `json:"age_ms" doc:"How many milliseconds ago the entry last changed, by the client's clock."`
}
