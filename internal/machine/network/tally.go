package network

import (
	"net"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// maxTally is stated in docs/limits.md.
const maxTally = 256

// tally is the connections that were opened while one command ran, in the order
// in which they first ended. It is guarded by Stack.mu.
type tally []api.Connection

func (t *tally) add(c *connection) {
	key := api.Connection{Protocol: c.protocol, Name: c.target.name, Allowed: c.refused == "", Reason: c.refused}
	if c.target.addr.IsValid() {
		key.Address = c.target.addr.String()
	}
	same := func(e api.Connection) bool {
		e.Count, e.SentBytes, e.ReceivedBytes = 0, 0, 0
		return e == key
	}
	if len(*t) >= maxTally && !slices.ContainsFunc(*t, same) {
		key = api.Connection{Protocol: key.Protocol, Allowed: key.Allowed}
	}
	i := slices.IndexFunc(*t, same)
	if i < 0 {
		i, *t = len(*t), append(*t, key)
	}
	e := &(*t)[i]
	e.Count, e.SentBytes, e.ReceivedBytes = e.Count+1, e.SentBytes+c.sent.Load(), e.ReceivedBytes+c.received.Load()
}

// settle adds a connection that has ended to its tallies, under Stack.mu.
func (c *connection) settle() {
	for _, t := range c.tallies {
		t.add(c)
	}
}

// sum returns t with the connections that are still open, under the lock.
func (s *Stack) sum(t *tally) tally {
	sum := slices.Clone(*t)
	for c := range s.open {
		if slices.Contains(c.tallies, t) {
			sum.add(c)
		}
	}
	return sum
}

// Count starts a command's tally, or goes on with the one in the stack's commit.
func (s *Stack) Count(command string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tallies[command] = new(s.earlier[command])
}

// TakeCount ends a command's tally, and returns it.
func (s *Stack) TakeCount(command string) []api.Connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tallies[command]
	if delete(s.tallies, command); t == nil {
		return nil
	}
	return s.sum(t)
}

// counted is the guest's side of a connection.
type counted struct {
	net.Conn
	of *connection
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.of.sent.Add(int64(n))
	return n, err
}

// Write counts first, since the guest's command may end as soon as it has the bytes.
func (c counted) Write(p []byte) (int, error) {
	c.of.received.Add(int64(len(p)))
	n, err := c.Conn.Write(p)
	c.of.received.Add(int64(n - len(p)))
	return n, err
}
