package image

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

//go:embed recipe
var recipe embed.FS

const suite = "trixie"

// packages are installed on top of the packages that Debian marks as required.
var packages = []string{
	"apt", "ca-certificates", "curl", "git", "iproute2", "kmod", "less", "openssh-client", "procps", "rsync", "sudo",
	"python3", "python-is-python3", "python3-pip", "python3-venv",
	"dbus", "systemd", "systemd-sysv",
}

// steps are the parts of a build, in order. A step with a marker begins when
// mmdebstrap prints a line that starts with it.
var steps = []struct{ name, marker string }{
	{"reading the package lists", ""},
	{"downloading base packages", "I: downloading packages"},
	{"installing base packages", "I: extracting archives"},
	{"installing Python, git and tools", "I: installing remaining packages"},
	{"downloading the kernel", "I: running --customize-hook"},
	{"packing the file system", ""},
}

// build is one attempt to build an image.
type build struct {
	flavor flavor
	host   host
	// lock is the locked file that keeps other builds of this flavor out. The build's tools inherit
	// it.
	lock   *os.File
	report func(Progress)
	// out is the folder in the cache that becomes the image.
	out string
	// scratchLink is a link in the cache to the scratch folder. It is made before the folder, so
	// that the scratch folder of a killed build can always be found.
	scratchLink string
}

// These are the entries of the scratch folder, besides the recipe.
const (
	treeName   = "tree"
	keysName   = "keys"
	bundleName = "certificates.pem"
)

// run builds the image into b.out.
func (b *build) run(ctx context.Context) error {
	if err := os.Mkdir(b.out, 0o700); err != nil {
		return err
	}
	scratch, err := b.makeScratch()
	if err != nil {
		return fmt.Errorf("prepare a scratch folder: %w", err)
	}
	b.begin(0)
	if err := b.bootstrap(ctx, scratch); err != nil {
		return err
	}
	b.begin(len(steps) - 1)
	release, err := copyKernel(filepath.Join(scratch, treeName), b.out)
	if err != nil {
		return fmt.Errorf("unpack the kernel: %w", err)
	}
	if err := b.pack(ctx, scratch); err != nil {
		return err
	}
	if err := b.writeManifest(release); err != nil {
		return err
	}
	return os.Chmod(b.out, 0o755)
}

// writeManifest gives the image a random id.
func (b *build) writeManifest(kernelRelease string) error {
	var id [16]byte
	// rand.Read never fails.
	_, _ = rand.Read(id[:])
	data, err := json.Marshal(manifest{ID: hex.EncodeToString(id[:]), KernelRelease: kernelRelease})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.out, manifestName), data, 0o644)
}

// begin reports that the step with this index in steps has begun.
func (b *build) begin(step int) {
	b.report(Progress{Step: steps[step].name, Done: step, Total: len(steps)})
}

// makeScratch makes a folder that holds the recipe, the keyring and the host's certificates, and that
// the build's subordinate ids can read whatever the umask.
func (b *build) makeScratch() (string, error) {
	scratch, err := filepath.Abs(filepath.Join(b.host.tempDir, "ramet-build-"+rand.Text()))
	if err != nil {
		return "", err
	}
	if err := os.Symlink(scratch, b.scratchLink); err != nil {
		return "", err
	}
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return "", err
	}
	if err := os.CopyFS(scratch, recipe); err != nil {
		return "", err
	}
	keyring, err := os.ReadFile(b.host.keyring)
	if err != nil {
		return "", err
	}
	if err := os.Mkdir(filepath.Join(scratch, keysName), 0o700); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(scratch, keysName, "debian.gpg"), keyring, 0o600); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(scratch, bundleName), []byte(b.host.certificates()), 0o600); err != nil {
		return "", err
	}
	return scratch, filepath.WalkDir(scratch, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chmod(path, 0o755)
	})
}

// bootstrap installs Debian and its kernel into the scratch folder's tree.
func (b *build) bootstrap(ctx context.Context, scratch string) error {
	args := []string{
		"--mode=unshare", "--format=directory", "--architectures=amd64", "--variant=minbase",
		"--include=" + strings.Join(slices.Concat(packages, b.flavor.packages), ","),
		// The keyring is given as a file and as a folder, to replace both of the places where the
		// host's apt keeps the keys that it trusts.
		"--keyring=" + filepath.Join(scratch, keysName, "debian.gpg"),
		"--keyring=" + filepath.Join(scratch, keysName),
		"--skip=check/signed-by",
		// Not every apt follows SSL_CERT_FILE. pack.sh takes this option out of the image again.
		`--aptopt=Acquire::https::CAInfo "` + filepath.Join(scratch, bundleName) + `"`,
		// Root's new mount namespace would otherwise pass the tree's /dev, /proc
		// and /sys on to the host's, where they would outlive a killed build.
		"--setup-hook=mount --make-rprivate /",
		`--customize-hook=sh "$1/../recipe/kernel.sh" "$1"`,
	}
	if b.flavor.hook != "" {
		args = append(args, `--customize-hook=sh "$1/../recipe/`+b.flavor.hook+`" "$1"`)
	}
	args = append(args, "--", suite, filepath.Join(scratch, treeName))
	if b.host.mirror != "" {
		args = append(args, b.host.mirror)
	}
	current := 0
	return b.mmdebstrap(ctx, args, nil, func(line string) {
		for i, s := range steps {
			if i > current && s.marker != "" && strings.HasPrefix(line, s.marker) {
				current = i
				b.begin(i)
			}
		}
	})
}

// pack writes the tree to the image's ext4 file. The subordinate ids cannot
// reach the cache by name, so they get the file as a descriptor. Opening it
// again from there takes a mode that lets anyone write, which is safe for as
// long as only this user can enter b.out.
func (b *build) pack(ctx context.Context, scratch string) (err error) {
	f, err := os.Create(filepath.Join(b.out, rootFSName))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Chmod(0o644), f.Close()) }()
	if err := f.Chmod(0o666); err != nil {
		return err
	}
	script, tree := filepath.Join(scratch, "recipe", "pack.sh"), filepath.Join(scratch, treeName)
	return b.mmdebstrap(ctx, []string{"--unshare-helper", "sh", script, tree, passedFilePath, b.flavor.size}, f, nil)
}

// clean removes what this build, or an earlier build that was killed, has left behind.
func (b *build) clean(ctx context.Context) error {
	if err := os.RemoveAll(b.out); err != nil {
		return err
	}
	scratch, err := os.Readlink(b.scratchLink)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// In a shared folder, anyone may have taken the name since.
	if ownedFolder(scratch) {
		if err := b.removeScratch(ctx, scratch); err != nil {
			return fmt.Errorf("remove %s: %w", scratch, err)
		}
	}
	return os.Remove(b.scratchLink)
}

// removeScratch empties the tree under the ids that own it, and stops at any
// mount inside it. Only once the tree is gone is a recursive removal safe.
func (b *build) removeScratch(ctx context.Context, scratch string) error {
	tree := filepath.Join(scratch, treeName)
	if err := os.Remove(tree); err != nil && !errors.Is(err, fs.ErrNotExist) {
		args := []string{"--unshare-helper", "find", tree, "-xdev", "-mindepth", "1", "-delete"}
		if err := b.mmdebstrap(ctx, args, nil, nil); err != nil {
			return err
		}
		if err := os.Remove(tree); err != nil {
			return err
		}
	}
	return os.RemoveAll(scratch)
}

// ownedFolder reports whether path is a folder, and not a link, that belongs to this user.
func ownedFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
