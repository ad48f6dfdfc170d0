package network

import (
	"maps"
	"net"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// maxTally is how many different targets a tally lists by name and address.
// docs/reference/limits.md states it.
const maxTally = 256

// tally sums up the connections that were opened while one command ran. It has one entry for each
// target and outcome, in the order in which their first connections ended. Stack.mu guards every
// tally.
type tally []api.Connection

// add counts a connection. Once the tally is full, a new target is counted in an entry that has
// only the protocol and the outcome.
func (t *tally) add(c *connection) {
	key := api.Connection{Protocol: c.protocol, Name: c.target.name, Allowed: c.refusal == "", Reason: c.refusal}
	if c.target.addr.IsValid() {
		key.Address = c.target.addr.String()
	}
	i := t.index(key)
	if i < 0 && len(*t) >= maxTally {
		key = api.Connection{Protocol: key.Protocol, Allowed: key.Allowed}
		i = t.index(key)
	}
	if i < 0 {
		i = len(*t)
		*t = append(*t, key)
	}
	entry := &(*t)[i]
	entry.Count++
	entry.SentBytes += c.sent.Load()
	entry.ReceivedBytes += c.received.Load()
}

// index returns the position of the entry that equals key apart from its counts, or -1.
func (t *tally) index(key api.Connection) int {
	return slices.IndexFunc(*t, func(entry api.Connection) bool {
		entry.Count, entry.SentBytes, entry.ReceivedBytes = 0, 0, 0
		return entry == key
	})
}

// runningTalliesLocked returns the tallies in which a connection that is opened now must be
// counted.
func (s *Stack) runningTalliesLocked() []*tally { return slices.Collect(maps.Values(s.tallies)) }

// addToTalliesLocked counts a connection that has ended or was refused. The caller holds Stack.mu.
func (c *connection) addToTalliesLocked() {
	for _, t := range c.tallies {
		t.add(c)
	}
}

// withOpenLocked returns a copy of t that also counts its connections that are still open.
func (s *Stack) withOpenLocked(t *tally) tally {
	sum := slices.Clone(*t)
	for c := range s.open {
		if slices.Contains(c.tallies, t) {
			sum.add(c)
		}
	}
	return sum
}

// StartTally starts to tally connections for the command with the given id. If the command was running
// in the VM's commit, its tally goes on from there.
func (s *Stack) StartTally(command string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tallies[command] = new(s.inheritedTallies[command])
}

// TakeTally ends a command's tally and returns it. It returns nil if the command has no tally.
func (s *Stack) TakeTally(command string) []api.Connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tallies[command]
	delete(s.tallies, command)
	if t == nil {
		return nil
	}
	return s.withOpenLocked(t)
}

// counted is the guest's side of a connection, and counts the bytes that pass through it.
type counted struct {
	net.Conn
	of *connection
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.of.sent.Add(int64(n))
	return n, err
}

// Write counts the bytes before it sends them, because the guest's command may end, and its tally
// be taken, as soon as the guest has them.
func (c counted) Write(p []byte) (int, error) {
	c.of.received.Add(int64(len(p)))
	n, err := c.Conn.Write(p)
	c.of.received.Add(int64(n - len(p)))
	return n, err
}
