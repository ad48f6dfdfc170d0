package api

// Usage is what machines took while they were resident.
type Usage struct {
	ActiveSeconds float64 `json:"active_seconds"`
	VCPUHours     float64 `json:"vcpu_hours"`
	GiBHours      float64 `json:"gib_hours" doc:"Of memory."`
}

// UsageLine is the usage of a branch, or of those with one value of a label.
type UsageLine struct {
	Key  string `json:"key" doc:"The branch's id, or the label's value."`
	Name string `json:"name,omitempty" doc:"The branch's."`
	Usage
}

// UsageReport covers an org's branches, released ones too.
type UsageReport struct {
	Org   string      `json:"org"`
	Total Usage       `json:"total"`
	Items []UsageLine `json:"items" nullable:"false"`
}
