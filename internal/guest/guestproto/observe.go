package guestproto

// Change is what an Event reports.
type Change uint8

// The changes.
const (
	Watching Change = iota // comes first, once nothing can be missed
	Created
	Written
	Removed
	Renamed // away; the new name is Created
	Chmodded
)

// Event is a change in a folder that OpWatch follows.
type Event struct {
	Change Change
	Name   string // relative to the folder
	Entry  bool   // follows
}

// Load is what a guest uses of its machine.
type Load struct {
	Busy, Ticks                   int64 // of all vCPUs, over a moment
	Memory, Available, Cached     int64
	DiskBytes, DiskAvailableBytes int64
}

func (*Event) kind() byte { return 29 }
func (*Load) kind() byte  { return 30 }

func (m *Event) fields(c *codec) {
	number(c, &m.Change)
	text(c, &m.Name)
	flag(c, &m.Entry)
}

func (m *Load) fields(c *codec) {
	for _, n := range []*int64{&m.Busy, &m.Ticks, &m.Memory, &m.Available, &m.Cached, &m.DiskBytes, &m.DiskAvailableBytes} {
		number(c, n)
	}
}
