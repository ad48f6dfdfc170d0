package guestproto

// ListenVersion is the first version of the protocol that has ServiceListen and ServiceAccept. An
// older agent would take either for ServiceJobs.
const ListenVersion = 3

// SocketPrefix starts the path of each Unix socket at which the agent listens for the host. /dev is
// not on the disk, and a diff leaves it out.
const SocketPrefix = "/dev/.ramet-socket-"

// Listening is the first message on a stream of ServiceListen, which carries messages as a Job does.
type Listening struct {
	// Port is the port that was asked for or chosen. It is 0 for a Unix socket.
	Port uint16
}

// Incoming announces a connection to a listener. The agent announces no other until the host has
// taken this one with a stream of ServiceAccept, so the rest wait in the kernel's backlog.
type Incoming struct {
	// Address and Port are where a TCP connection comes from.
	Address []byte
	Port    uint16
}

func (*Listening) kind() byte { return 35 }
func (*Incoming) kind() byte  { return 36 }

func (m *Listening) fields(c *codec) { number(c, &m.Port) }

func (m *Incoming) fields(c *codec) {
	text(c, &m.Address)
	number(c, &m.Port)
}
