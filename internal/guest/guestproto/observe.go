package guestproto

// Change is what an Event reports.
type Change uint8

// The values of Change.
const (
	// Watching is the first Event of a watch. No change after it is missed.
	Watching Change = iota
	Created
	Written
	Removed
	// Renamed reports a file's old name. Its new name is reported as Created.
	Renamed
	Chmodded
)

// TooManyWatches is the failure of a watch that has reached the guest's limit.
const TooManyWatches = "there are more folders to watch than fs.inotify.max_user_watches allows"

// Event is a change in a folder that OpWatch follows.
type Event struct {
	Change Change
	// Name is relative to the watched folder.
	Name string
	// Entry says that the file's Entry is the next message.
	Entry bool
}

// Load reports how much of its machine a guest is using.
type Load struct {
	// Ticks counts the clock ticks of all vCPUs during a short sample, and Busy those of them that
	// were not idle.
	Busy, Ticks int64
	// Memory, Available and Cached are bytes, as /proc/meminfo has them.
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
	number(c, &m.Busy)
	number(c, &m.Ticks)
	number(c, &m.Memory)
	number(c, &m.Available)
	number(c, &m.Cached)
	number(c, &m.DiskBytes)
	number(c, &m.DiskAvailableBytes)
}
