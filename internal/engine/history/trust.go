package history

import (
	"cmp"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/truststore"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// The agent writes the host's CA certificates into a guest's files, and writes them again when they
// change. That is no command's doing, so history shows those files as they would be without it.

// maxBundleBytes is the size of the largest file that is searched for the host's certificates.
const maxBundleBytes = 4 << 20

// withoutHostTrust returns a file of the disk without what the agent wrote into it, or nil if that
// is all of it.
func withoutHostTrust(f *file) (*file, error) {
	if f == nil || truststore.MayMakeLink(f.Path, f.Target) {
		return nil, nil
	}
	if !f.isRegular() || f.inode == nil || f.Size > maxBundleBytes || !truststore.MayWrite(f.Path) {
		return f, nil
	}
	content, err := f.inode.Read(maxBundleBytes)
	if err != nil {
		return nil, err
	}
	own, exists := truststore.Strip(f.Path, string(content))
	if !exists {
		return nil, nil
	}
	return f.withContent(own), nil
}

// dropTrustFolders drops each folder that came or went with nothing in it but the host's
// certificates. The changes must be sorted by path.
func dropTrustFolders(changes []api.FileChange) []api.FileChange {
	for i, c := range slices.Backward(changes) {
		if c.Change == api.ChangeChanged || !truststore.MayMakeFolder(c.Path) || cmp.Or(c.After, c.Before).Type != api.FileFolder {
			continue
		}
		isInside := func(other api.FileChange) bool { return ext4.Under(other.Path, c.Path) }
		if !slices.ContainsFunc(changes[i+1:], isInside) {
			changes = slices.Delete(changes, i, i+1)
		}
	}
	return changes
}
