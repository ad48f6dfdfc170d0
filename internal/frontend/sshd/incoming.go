package sshd

import "golang.org/x/crypto/ssh"

// incoming is what the other end of a connection asks for.
type incoming struct {
	requests    <-chan *ssh.Request
	newChannels <-chan ssh.NewChannel
}

// dispatch passes on each global request and each new channel, until the connection ends. A request
// is handled before any channel that was opened after it. Clients count on that: `ssh -R` does not
// wait for its port before it starts the command that uses the port.
func (in incoming) dispatch(onRequest func(*ssh.Request), onChannel func(ssh.NewChannel)) {
	for {
		select {
		case request, open := <-in.requests:
			if !open {
				return
			}
			onRequest(request)
		case newChannel, open := <-in.newChannels:
			if !open {
				return
			}
			for range len(in.requests) {
				onRequest(<-in.requests)
			}
			onChannel(newChannel)
		}
	}
}

// refuseAll refuses everything until the connection ends. The client sees why as the refusal of each
// channel.
func (in incoming) refuseAll(why error) {
	in.dispatch(
		func(request *ssh.Request) { _ = request.Reply(false, nil) },
		func(newChannel ssh.NewChannel) { _ = newChannel.Reject(ssh.ConnectionFailed, why.Error()) },
	)
}
