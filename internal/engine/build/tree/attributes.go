package tree

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	symbolic "github.com/tonistiigi/dchapes-mode"
)

// Mode changes a file's permissions, as --chmod does.
type Mode func(h *tar.Header)

// ParseMode reads a mode as chmod does: in octal, or in a form such as u+x. For no text it returns nil.
func ParseMode(text string) (Mode, error) {
	if text == "" {
		return nil, nil
	}
	if bits, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(h *tar.Header) { h.Mode = int64(bits) }, nil
	}
	change, err := symbolic.ParseWithUmask(text, 0)
	if err != nil {
		return nil, fmt.Errorf("--chmod needs a mode such as 755 or u+x, and has %q", text)
	}
	return func(h *tar.Header) { h.Mode = PermissionBits(change.Apply(h.FileInfo().Mode())) }, nil
}

// PermissionBits returns the bits of a mode that chmod sets, as Linux numbers them.
func PermissionBits(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// FindOwner reads USER or USER:GROUP, with names from the view's /etc/passwd and /etc/group. Without a
// group, a name has its account's group and a number has the same number. For no text it returns nil.
func (v View) FindOwner(ctx context.Context, text string) (*Owner, error) {
	if text == "" {
		return nil, nil
	}
	userName, groupName, _ := strings.Cut(text, ":")
	owner, err := v.findUser(ctx, userName)
	if err == nil && groupName != "" {
		owner.GID, err = v.findGroup(ctx, groupName)
	}
	return &owner, err
}

func (v View) findUser(ctx context.Context, name string) (Owner, error) {
	if id, ok := numericID(name); ok {
		return Owner{UID: id, GID: id}, nil
	}
	text, err := v.readAccounts(ctx, "/etc/passwd")
	if err != nil {
		return Owner{}, err
	}
	users, err := user.ParsePasswd(bytes.NewReader(text))
	at := slices.IndexFunc(users, func(u user.User) bool { return u.Name == name })
	if err != nil || at < 0 {
		return Owner{}, fmt.Errorf("the image's /etc/passwd has no user %q", name)
	}
	return Owner{UID: users[at].Uid, GID: users[at].Gid}, nil
}

func (v View) findGroup(ctx context.Context, name string) (gid int, err error) {
	if id, ok := numericID(name); ok {
		return id, nil
	}
	text, err := v.readAccounts(ctx, "/etc/group")
	if err != nil {
		return 0, err
	}
	groups, err := user.ParseGroup(bytes.NewReader(text))
	at := slices.IndexFunc(groups, func(g user.Group) bool { return g.Name == name })
	if err != nil || at < 0 {
		return 0, fmt.Errorf("the image's /etc/group has no group %q", name)
	}
	return groups[at].Gid, nil
}

// numericID also knows root, which needs no account.
func numericID(name string) (id int, ok bool) {
	if name == "root" || name == "" {
		return 0, true
	}
	number, err := strconv.ParseUint(name, 10, 32)
	return int(number), err == nil
}

// readAccounts takes a missing file for an empty one.
func (v View) readAccounts(ctx context.Context, name string) ([]byte, error) {
	text, err := v.ReadFile(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}
