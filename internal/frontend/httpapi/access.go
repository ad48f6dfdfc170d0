package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
)

// PortPath holds the path parameters that name a guest's TCP port.
type PortPath struct {
	BranchPath
	Port int `path:"port" minimum:"1" maximum:"65535" doc:"A TCP port in the guest."`
}

type (
	portPublish struct {
		PortPath
		Body api.PublishRequest
	}
	sshKeyPath struct {
		Fingerprint string `path:"fingerprint" doc:"The key's fingerprint, as the list of keys gives it."`
	}
)

func (s *server) accessRoutes() {
	sec := s.section("Ports and SSH",
		"These operations let programs outside a machine connect to it.")

	route(sec, operation{
		id:          "publishPort",
		pattern:     "PUT /branches/{branch}/ports/{port}",
		summary:     "Publish a port",
		description: "Has the daemon's host listen on an address, and pass its connections to a TCP port in the guest.",
		policy:      policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *portPublish) (api.Port, error) {
		return org(ctx).Ports.Publish(ctx, in.Branch, in.Port, in.Body)
	})

	action(sec, operation{
		id:          "unpublishPort",
		pattern:     "DELETE /branches/{branch}/ports/{port}",
		summary:     "Unpublish a port",
		description: "Has the daemon's host stop listening for a port that was published.",
		policy:      policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *PortPath) error {
		return org(ctx).Ports.Unpublish(ctx, in.Branch, in.Port)
	})

	byteStream(sec, operation{
		id:          "connectPort",
		pattern:     "POST /branches/{branch}/ports/{port}/connect",
		summary:     "Connect to a guest's port",
		description: "Turns the HTTP connection into a connection to a TCP port in the guest.",
	}, func(ctx context.Context, in *PortPath, accept acceptFunc) error {
		guest, err := org(ctx).Tunnels.Dial(ctx, in.Branch, "", in.Port)
		if err != nil {
			return err
		}
		defer guest.Close()
		client, err := accept()
		if err != nil {
			return err
		}
		relay.JoinWithin(ctx, client, guest)
		return nil
	})

	byteStream(sec, operation{
		id:      "connectSSH",
		pattern: "POST /branches/{branch}/ssh",
		summary: "Connect to a branch's SSH server",
		description: "Turns the HTTP connection into an SSH connection to the branch. The login `default` stands for " +
			"the image's user.",
	}, func(ctx context.Context, in *BranchPath, accept acceptFunc) error {
		b, err := org(ctx).Branches.Get(ctx, in.Branch)
		if err != nil {
			return err
		}
		client, err := accept()
		if err != nil {
			return err
		}
		s.SSH.Serve(ctx, client, org(ctx).ID, b.ID)
		return nil
	})

	route(sec, operation{
		id:          "listSSHKeys",
		pattern:     "GET /ssh-keys",
		summary:     "List the org's SSH keys",
		description: "Lists the public keys that may open the org's branches, and gives the server's own key.",
	}, func(ctx context.Context, _ *struct{}) (api.SSHKeys, error) {
		return org(ctx).SSHKeys.List(ctx)
	})

	route(sec, operation{
		id:      "addSSHKey",
		pattern: "POST /ssh-keys",
		summary: "Add an SSH key",
		description: "Lets the holder of a public key open any of the org's branches over SSH, until the public key " +
			"is removed or the caller's API key is revoked.",
	}, func(ctx context.Context, in *body[api.SSHKeyRequest]) (api.SSHKey, error) {
		return org(ctx).SSHKeys.Add(ctx, in.Body)
	})

	action(sec, operation{
		id:          "removeSSHKey",
		pattern:     "DELETE /ssh-keys/{fingerprint}",
		summary:     "Remove an SSH key",
		description: "Removes a public key from those that may open the org's branches, and ends its connections.",
	}, func(ctx context.Context, in *sshKeyPath) error {
		return org(ctx).SSHKeys.Remove(ctx, in.Fingerprint)
	})
}
