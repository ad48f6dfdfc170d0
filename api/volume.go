package api

import "time"

// Volume is a named tree of files, which any number of machines can attach without a copy.
type Volume struct {
	Name     string          `json:"name" doc:"The volume's name."`
	Version  int64           `json:"version" doc:"The number of the latest version."`
	Versions []VolumeVersion `json:"versions" nullable:"false" doc:"The versions that are kept, oldest first."`
}

// VolumeVersion is a volume as it was made, or as one save left it.
type VolumeVersion struct {
	Version   int64     `json:"version" doc:"The version's number, which counts from 1."`
	Bytes     int64     `json:"bytes" doc:"The size of the version's files and of its file system's own records, before compression and without runs of zeros."`
	CreatedAt time.Time `json:"created_at" doc:"When the version was made."`
}

// VolumeList is a list of volumes, sorted by name.
type VolumeList struct {
	Items []Volume `json:"items" nullable:"false" doc:"The volumes."`
}

// VolumeMount is a volume at a folder of a machine.
type VolumeMount struct {
	Name    string `json:"name" doc:"The volume's name."`
	Path    string `json:"path" doc:"The absolute path of the folder in the machine. It is made if it is missing, and what it had is covered."`
	Version int64  `json:"version,omitempty" minimum:"0" doc:"The version that the machine's copy started as, or was last saved as. In a request, the default is the latest."`
}

// SaveVolumeRequest asks to make a machine's copy of a volume the volume's next version.
type SaveVolumeRequest struct {
	Force bool `json:"force,omitempty" doc:"Saves even if another save came between, or the volume of that name is another one. If there is no such volume, it is made."`
}
