package api

// Collected says what a garbage collection freed.
type Collected struct {
	Commits    int   `json:"commits"`
	Branches   int   `json:"branches"`
	Expired    int   `json:"expired" doc:"Commits whose machines retention dropped."`
	FreedBytes int64 `json:"freed_bytes"`
}

// Storage is the bytes of an org's pages and output.
type Storage struct {
	StoredBytes int64           `json:"stored_bytes"`
	Items       []BranchStorage `json:"items" nullable:"false" doc:"One for each living branch."`
}

// BranchStorage is one branch's part of a Storage.
type BranchStorage struct {
	Branch         string `json:"branch"`
	ExclusiveBytes int64  `json:"exclusive_bytes" doc:"What releasing it, and no other, would free."`
}

// Inspection is what a check of an org's data found.
type Inspection struct {
	Commits   int      `json:"commits" doc:"How many were checked."`
	ReadBytes int64    `json:"read_bytes" doc:"Of pages and output, if every byte was read."`
	Damage    []Damage `json:"damage" nullable:"false" doc:"Empty if all is whole."`
}

// Damage is one fault, and what cannot be read because of it.
type Damage struct {
	Detail  string   `json:"detail"`
	Commits []string `json:"commits" nullable:"false"`
	Images  []string `json:"images" nullable:"false"`
}

// Rotation says where a new master key is.
type Rotation struct {
	KeyFile   string `json:"key_file"`
	OlderKeys int    `json:"older_keys" doc:"How many follow it in that file, for earlier backups."`
}
