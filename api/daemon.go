package api

import "time"

// The accelerators, which are how a VMM runs guest code.
const (
	AcceleratorKVM       = "kvm"
	AcceleratorEmulation = "tcg"
)

// Status describes a daemon.
type Status struct {
	PID          int           `json:"pid,omitempty" doc:"The daemon's process id. Only the operator is given it."`
	Version      string        `json:"version" doc:"The daemon's release of Ramet."`
	Home         string        `json:"home,omitempty" doc:"The folder in which the daemon keeps its data. Only the operator is given it."`
	Org          string        `json:"org" doc:"The id of the caller's org."`
	URL          string        `json:"url,omitempty" doc:"The URL at which the daemon takes requests with API keys. Only the operator is given it."`
	CAFile       string        `json:"ca_file,omitempty" doc:"The file with the certificate that clients must trust, if the daemon makes its own. Only the operator is given it."`
	SSH          string        `json:"ssh,omitempty" doc:"The address at which the daemon serves SSH. Only the operator is given it."`
	Host         string        `json:"host,omitempty" doc:"In a fleet, this host's id."`
	Region       string        `json:"region,omitempty" doc:"This host's region, if it has one."`
	Store        *StoreTraffic `json:"store,omitempty" doc:"In a fleet, this host's traffic with S3. Only the operator is given it."`
	Driver       string        `json:"driver" doc:"The driver on which new machines run."`
	DriverReason string        `json:"driver_reason" doc:"Why new machines run on that driver."`
	VMMVersion   string        `json:"vmm_version" doc:"The version of that driver's virtual machine monitor."`
	Accelerator  string        `json:"accelerator" doc:"Either kvm, or tcg for software emulation."`
	Notices      []string      `json:"notices" nullable:"false" doc:"What is slower or weaker on this host, and why."`
	Machines     int           `json:"machines" doc:"How many of the org's VMs are in memory now."`
	Task         *Task         `json:"task,omitempty" doc:"Slow preparation that a spawn is waiting for, if there is any."`
	StartedAt    time.Time     `json:"started_at" doc:"When the daemon started."`
}

// Task is the progress of building, importing or booting an image.
type Task struct {
	Step  string `json:"step" doc:"What is being done now, in words for a person."`
	Done  int    `json:"done" doc:"How many units of the work are done."`
	Total int    `json:"total" doc:"How many units the work has in all."`
}

// Check is one finding of `ramet doctor`.
type Check struct {
	Name   string      `json:"name"`
	Status CheckStatus `json:"status"`
	Detail string      `json:"detail"`
	Code   Code        `json:"code,omitempty"`
	Hint   string      `json:"hint,omitempty"`
}

// CheckStatus grades a Check.
type CheckStatus string

// The grades of a check. With CheckWarn, Ramet runs but is slower or weaker. With CheckFail, it
// does not run.
const (
	CheckOK   CheckStatus = "ok"
	CheckWarn CheckStatus = "warn"
	CheckFail CheckStatus = "fail"
)
