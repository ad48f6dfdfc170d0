package api

// Usage is what machines used while they were running or suspended.
type Usage struct {
	ActiveSeconds float64 `json:"active_seconds" doc:"How long the machines had a VM, in seconds."`
	VCPUHours     float64 `json:"vcpu_hours" doc:"The number of vCPUs multiplied by the hours for which they were held."`
	GiBHours      float64 `json:"gib_hours" doc:"The GiB of memory multiplied by the hours for which they were held."`
}

// UsageLine is the usage of one branch, or of all branches that have the same value for a label.
type UsageLine struct {
	Key  string `json:"key" doc:"The branch's id, or the label's value."`
	Name string `json:"name,omitempty" doc:"The branch's name, if it has one."`
	Usage
}

// UsageReport covers an org's branches, including released ones.
type UsageReport struct {
	Org   string      `json:"org" doc:"The org's id."`
	Total Usage       `json:"total" doc:"The sum of all the lines."`
	Items []UsageLine `json:"items" nullable:"false" doc:"One line for each branch, or for each value of the label."`
}
