package api

// Collected says what a garbage collection freed.
type Collected struct {
	Commits    int   `json:"commits" doc:"How many commits were removed."`
	Branches   int   `json:"branches" doc:"How many released branches were removed."`
	Expired    int   `json:"expired" doc:"How many commits had their machines dropped by retention."`
	FreedBytes int64 `json:"freed_bytes" doc:"How many bytes were freed."`
}

// Storage says how much room an org's pages and output take.
type Storage struct {
	StoredBytes int64           `json:"stored_bytes" doc:"The org's total, in bytes."`
	Items       []BranchStorage `json:"items" nullable:"false" doc:"One entry for each living branch."`
	Volumes     []VolumeStorage `json:"volumes,omitempty" doc:"One entry for each volume."`
}

// VolumeStorage is one volume's share of what an org stores.
type VolumeStorage struct {
	Name           string `json:"name" doc:"The volume's name."`
	ExclusiveBytes int64  `json:"exclusive_bytes" doc:"How many bytes removing this volume, and nothing else, would free."`
}

// BranchStorage is one branch's share of what an org stores.
type BranchStorage struct {
	Branch         string `json:"branch" doc:"The branch's id."`
	ExclusiveBytes int64  `json:"exclusive_bytes" doc:"How many bytes releasing this branch, and no other, would free."`
}

// Inspection is what a check of an org's data found.
type Inspection struct {
	Commits   int      `json:"commits" doc:"How many commits were checked."`
	ReadBytes int64    `json:"read_bytes" doc:"How many bytes of pages and output were read, if the check was to read every byte."`
	Damage    []Damage `json:"damage" nullable:"false" doc:"The faults that were found. It is empty if everything is whole."`
}

// Damage is one fault, and what cannot be read because of it.
type Damage struct {
	Detail  string   `json:"detail" doc:"What is wrong, in words for a person."`
	Commits []string `json:"commits" nullable:"false" doc:"The ids of the commits that the fault affects."`
	Images  []string `json:"images" nullable:"false" doc:"The images that the fault affects."`
	Volumes []string `json:"volumes,omitempty" doc:"The versions of volumes that the fault affects, each as NAME@VERSION."`
}

// Rotation says where a new master key is.
type Rotation struct {
	KeyFile     string `json:"key_file" doc:"The path of the file that holds the new master key."`
	OlderKeys   int    `json:"older_keys" doc:"How many older keys follow it in that file. They are kept to open earlier backups."`
	NeedsSaving bool   `json:"needs_saving" doc:"Whether the key file is in the home, so that backups are refused until the new key is saved."`
}
