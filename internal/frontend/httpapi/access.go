package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/frontend/sshd"
	"github.com/ramet-vm/ramet/internal/relay"
)

// PortPath names a guest's TCP port.
type PortPath struct {
	BranchPath
	Port int `path:"port" minimum:"1" maximum:"65535" doc:"A TCP port in the guest."`
}

type (
	portPublish struct {
		PortPath
		Body api.PublishRequest
	}
	keyPath struct {
		Fingerprint string `path:"fingerprint" doc:"As the list gives it."`
	}
)

// accessRoutes are the ways into a guest.
func (s *server) accessRoutes() {
	const port = " /branches/{branch}/ports/{port}"
	route(s, "PUT"+port, "publishPort", "Have the host listen for a guest's port", func(ctx context.Context, in *portPublish) (api.Port, error) {
		return org(ctx).Publish(ctx, in.Branch, in.Port, in.Body)
	})
	action(s, "DELETE"+port, "unpublishPort", "Close a published port", func(ctx context.Context, in *PortPath) error {
		return org(ctx).Unpublish(ctx, in.Branch, in.Port)
	})
	upgraded(s, "POST"+port+"/connect", "connectPort", "Connect to a guest's port", func(ctx context.Context, in *PortPath, accept func() (tunnel, error)) error {
		guest, err := org(ctx).Dial(ctx, in.Branch, "", in.Port)
		if err != nil {
			return err
		}
		defer guest.Close()
		client, err := accept()
		if err == nil {
			relay.JoinWithin(ctx, client, guest)
		}
		return err
	})
	upgraded(s, "POST /branches/{branch}/ssh", "connectSSH", "Connect to a branch's SSH server", func(ctx context.Context, in *BranchPath, accept func() (tunnel, error)) error {
		b, err := org(ctx).Branch(ctx, in.Branch)
		if err != nil {
			return err
		}
		client, err := accept()
		if err == nil {
			sshd.Serve(ctx, org(ctx), client, b.ID)
		}
		return err
	})
	route(s, "GET /ssh-keys", "listSSHKeys", "List the org's SSH keys", func(ctx context.Context, _ *struct{}) (api.SSHKeys, error) {
		return org(ctx).SSHKeys(ctx)
	})
	route(s, "POST /ssh-keys", "addSSHKey", "Let a public key open the org's branches", func(ctx context.Context, in *body[api.SSHKeyRequest]) (api.SSHKey, error) {
		return org(ctx).AddSSHKey(ctx, in.Body)
	})
	action(s, "DELETE /ssh-keys/{fingerprint}", "removeSSHKey", "Remove an SSH key", func(ctx context.Context, in *keyPath) error {
		return org(ctx).RemoveSSHKey(ctx, in.Fingerprint)
	})
}
