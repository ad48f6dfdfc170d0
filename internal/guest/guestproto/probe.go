package guestproto

// ProbeVersion is the first version of the protocol that has Probe.
const ProbeVersion = 3

// Probe asks whether the agent is alive, and how much CPU time the guest's programs have used. The
// agent answers Probed.
type Probe struct {
	// Handle names the probe, so that the host can match the answer to it.
	Handle uint64
	// Command is the handle of the command to measure, or 0 for every process but the agent.
	Command uint64
}

// Probed answers the Probe with the same Handle.
type Probed struct {
	Handle uint64
	// CPU changes whenever a measured process runs. It is UnknownCPU if the agent cannot tell.
	CPU int64
}

// UnknownCPU is the CPU of a command that is not running, or whose cgroup is gone.
const UnknownCPU = -1

func (*Probe) kind() byte  { return 31 }
func (*Probed) kind() byte { return 32 }

func (m *Probe) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Command)
}

func (m *Probed) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.CPU)
}
