package api

import "time"

// The accelerators.
const (
	AcceleratorKVM       = "kvm"
	AcceleratorEmulation = "tcg"
)

// Status describes a daemon.
type Status struct {
	PID          int           `json:"pid,omitempty" doc:"Only for the operator, like home and the addresses."`
	Version      string        `json:"version"`
	Home         string        `json:"home,omitempty"`
	Org          string        `json:"org" doc:"The caller's."`
	URL          string        `json:"url,omitempty" doc:"Where it listens for keys."`
	SSH          string        `json:"ssh,omitempty" doc:"Where it serves SSH."`
	Host         string        `json:"host,omitempty" doc:"Its id in a fleet."`
	Region       string        `json:"region,omitempty"`
	Store        *StoreTraffic `json:"store,omitempty" doc:"In a fleet, and only for the operator."`
	Driver       string        `json:"driver"`
	DriverReason string        `json:"driver_reason" doc:"Why new machines run on that driver."`
	VMMVersion   string        `json:"vmm_version"`
	Accelerator  string        `json:"accelerator" doc:"kvm, or tcg for software emulation."`
	Notices      []string      `json:"notices" nullable:"false" doc:"What is slower or weaker on this host, and why."`
	Machines     int           `json:"machines" doc:"The org's VMs that are resident now."`
	Task         *Task         `json:"task,omitempty" doc:"Slow preparation that a spawn is waiting for."`
	StartedAt    time.Time     `json:"started_at"`
}

// Task is the progress of building, importing or booting an image.
type Task struct {
	Step  string `json:"step"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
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

// The grades. Ramet runs, slower or weaker, with CheckWarn, and not with CheckFail.
const (
	CheckOK   CheckStatus = "ok"
	CheckWarn CheckStatus = "warn"
	CheckFail CheckStatus = "fail"
)
