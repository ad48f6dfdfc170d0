package tree

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"io"
	"path"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// Disk is the Tree of a file system in the store. It is not safe for concurrent use.
type Disk struct {
	fs *ext4.FS
	// listed has the inode of each file that was listed, by its path.
	listed map[string]*ext4.Inode
}

// NewDisk returns the Tree of a file system.
func NewDisk(fs *ext4.FS) (*Disk, error) {
	root, err := fs.Root()
	return &Disk{fs: fs, listed: map[string]*ext4.Inode{"/": root}}, err
}

// tarTypes lacks sockets, which no copy takes.
var tarTypes = map[uint32]byte{
	syscall.S_IFREG: tar.TypeReg,
	syscall.S_IFDIR: tar.TypeDir,
	syscall.S_IFLNK: tar.TypeSymlink,
	syscall.S_IFCHR: tar.TypeChar,
	syscall.S_IFBLK: tar.TypeBlock,
	syscall.S_IFIFO: tar.TypeFifo,
}

// List implements Tree.
func (d *Disk) List(_ context.Context, folders []string) ([][]File, error) {
	lists := make([][]File, len(folders))
	for i, folder := range folders {
		err := d.listed[folder].EachChild(func(name string, in *ext4.Inode) error {
			name = path.Join(folder, name)
			if _, isCopied := tarTypes[in.Mode&syscall.S_IFMT]; !isCopied || name == "/lost+found" {
				return nil
			}
			if len(d.listed) > MaxFiles {
				return errTooManyFiles
			}
			d.listed[name] = in
			file, err := describeInode(name, in)
			lists[i] = append(lists[i], file)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return lists, nil
}

func describeInode(name string, in *ext4.Inode) (file File, err error) {
	file.Header = tar.Header{
		Name:     name,
		Typeflag: tarTypes[in.Mode&syscall.S_IFMT],
		Mode:     int64(in.Mode &^ syscall.S_IFMT),
		Uid:      int(in.UID),
		Gid:      int(in.GID),
		Size:     in.Size,
		ModTime:  time.Unix(0, in.Modified),
	}
	file.Devmajor, file.Devminor = in.Device()
	if file.isRegular() && in.Links() > 1 {
		file.LinkGroup = uint64(in.Number)
	}
	if file.Linkname, err = in.Target(); err != nil {
		return file, err
	}
	attributes, err := in.Attributes()
	for name, value := range attributes {
		if file.PAXRecords == nil {
			file.PAXRecords = map[string]string{}
		}
		file.PAXRecords[attributePrefix+name] = value
	}
	return file, err
}

// Digests implements Tree.
func (d *Disk) Digests(ctx context.Context, files []File) (digests []Digest, err error) {
	err = d.Read(ctx, files, func(content io.Reader) error {
		sum := sha256.New()
		_, err := io.Copy(sum, content)
		digests = append(digests, Digest(sum.Sum(nil)))
		return err
	})
	return digests, err
}

// Read implements Tree.
func (d *Disk) Read(_ context.Context, files []File, use func(io.Reader) error) error {
	for _, file := range files {
		content, err := d.listed[file.Name].Open()
		if err != nil {
			return err
		}
		if err := use(content); err != nil {
			return err
		}
	}
	return nil
}
