package access_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func write(ctx context.Context, files access.FileSystem, path, text string) (api.Commit, error) {
	return files.WriteFile(ctx, path, access.KeepMode, strings.NewReader(text))
}

func read(ctx context.Context, files access.FileSystem, path string) (string, error) {
	var text strings.Builder
	err := files.ReadFile(ctx, path, &text)
	return text.String(), err
}

// filesOfCommit fails the test if the commit is read without its memory.
func filesOfCommit(r *Rig, ref string) access.FileSystem {
	return r.Files.OfCommit(ref, func(warning string) { r.T.Error(warning) })
}

func TestEachChangeOfFilesIsACommitThatSaysWhatChanged(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		files := r.Files.OfBranch(b, map[string]string{"turn": "7"})
		wantHead := func(made api.Commit, err error, message string) {
			t.Helper()
			Must(t, err)
			Equal(t, "the head", r.Show(b).Head, made.ID)
			Equal(t, "its kind", made.Kind, api.KindFiles)
			Equal(t, "its message", made.Message, message)
			Equal(t, "its metadata", made.Metadata["turn"], "7")
		}
		written, err := write(r.Ctx, files, "/a", "text")
		wantHead(written, err, "write /a")
		moved, err := files.MoveFile(r.Ctx, "/a", "/b")
		wantHead(moved, err, "move /a /b")
		removed, err := files.RemoveFile(r.Ctx, "/b", false)
		wantHead(removed, err, "remove /b")
		folder, err := files.MakeFolder(r.Ctx, "/not\xffutf8")
		wantHead(folder, err, "mkdir /not\uFFFDutf8")

		r = r.Crash()
		both := func(c api.Commit) string { return r.Cat(c.ID, "/a") + "," + r.Cat(c.ID, "/b") }
		Equal(t, "after the write", both(written), "text,")
		Equal(t, "after the move", both(moved), ",text")
		Equal(t, "after the removal", both(removed), ",")
	})
}

func TestAChangeThatFailsLeavesTheFilesAndMakesNoCommit(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo old > /dir/f")
		head := r.Show(b).Head
		files := r.Files.OfBranch(b, nil)

		broken := errors.New("the client has gone")
		_, err := files.WriteFile(r.Ctx, "/dir/f", 0o600, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)))
		Equal(t, "an upload that breaks off gives the client's error", errors.Is(err, broken), true)
		_, err = files.MoveFile(r.Ctx, "/missing", "/dir/f")
		WantCode(t, "a move of nothing", err, api.CodeNotFound)
		_, err = files.RemoveFile(r.Ctx, "/dir", false)
		faulttest.WantRefusal(t, err, api.CodeFileFailed, "not empty")
		_, err = files.WriteTree(r.Ctx, "/dir", false, strings.NewReader(strings.Repeat("not a tar file", 100)))
		WantCode(t, "a tree that is no tar file", err, api.CodeInvalidRequest)
		_, err = write(r.Ctx, files, "/dir/\x00", "new")
		WantCode(t, "a path with a NUL", err, api.CodeInvalidRequest)
		_, err = files.MoveFile(r.Ctx, "/dir/f", "/\x00")
		WantCode(t, "a target with a NUL", err, api.CodeInvalidRequest)
		_, err = write(r.Ctx, r.Files.OfBranch(b, map[string]string{"": "no key"}), "/dir/f", "new")
		WantCode(t, "bad metadata", err, api.CodeInvalidRequest)
		_, err = write(r.Ctx, filesOfCommit(r, b), "/dir/f", "new")
		Equal(t, "a commit's files refuse a write", err != nil, true)

		Equal(t, "the head", r.Show(b).Head, head)
		Equal(t, "the file", r.Sh(b, "cat /dir/f"), "old")
		_, err = files.RemoveFile(r.Ctx, "/dir", true)
		Must(t, err)
		Equal(t, "the file after a recursive removal", r.Cat(b, "/dir/f"), "")
	})
}

func TestAUsedUpQuotaRefusesChangesButNotReads(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo old > /f")
		_, err := r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{StoredBytes: new(int64(1))})
		Must(t, err)
		files := r.Files.OfBranch(b, nil)
		_, err = write(r.Ctx, files, "/f", "new")
		WantCode(t, "a write", err, api.CodeQuotaExceeded)
		text, err := read(r.Ctx, files, "/f")
		Must(t, err)
		Equal(t, "the file", text, "old\n")
	})
}

func TestListingsDescribeFilesAndMakeNoCommit(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo 12 > /dir/a; echo 3 > /dir/sub/b")
		head := r.Show(b).Head
		for _, files := range []access.FileSystem{r.Files.OfBranch(b, nil), filesOfCommit(r, head)} {
			listed, err := files.ListFiles(r.Ctx, "/dir")
			Must(t, err)
			var lines []string
			for _, f := range listed {
				lines = append(lines, fmt.Sprintf("%s %t %d %o", f.Name, f.Type == api.FileFolder, f.Size, f.Mode))
			}
			Equal(t, "the listing", strings.Join(lines, ", "), "a false 3 644, sub true 0 755")
			file, err := files.StatFile(r.Ctx, "/dir/a")
			Must(t, err)
			Equal(t, "the file's type", file.Type, api.FileRegular)
			_, err = files.StatFile(r.Ctx, "/missing")
			WantCode(t, "a missing file", err, api.CodeNotFound)
		}
		Equal(t, "the head", r.Show(b).Head, head)
	})
}

func TestANameThatIsNotUTF8IsAlsoGivenAsBytes(t *testing.T) {
	link := access.FileView(&guestproto.Entry{Path: "a\xff", Target: "b\xfe", Mode: syscall.S_IFLNK | 0o777})
	Equal(t, "the type", link.Type, api.FileSymlink)
	Equal(t, "the name", string(link.NameBytes), "a\xff")
	Equal(t, "the target", string(link.TargetBytes), "b\xfe")
	pipe := access.FileView(&guestproto.Entry{Path: "é", Mode: syscall.S_IFIFO | syscall.S_ISUID | 0o600})
	Equal(t, "the type of a pipe", pipe.Type, api.FileOther)
	Equal(t, "its mode", pipe.Mode, 0o4600)
	Equal(t, "the bytes of a valid name", len(pipe.NameBytes), 0)
}

func TestATreeIsCopiedOutOfACommitAndIntoABranchAsOneCommit(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		source, target := r.NewBranch(), r.NewBranch()
		r.Sh(source, "echo 1 > /src/a; echo 2 > /src/sub/b")
		var tarFile bytes.Buffer
		Must(t, filesOfCommit(r, source).ReadTree(r.Ctx, "/src", &tarFile))
		first, err := tar.NewReader(bytes.NewReader(tarFile.Bytes())).Next()
		Must(t, err)
		Equal(t, "the tar file's first name", first.Name, "src/a")

		before := r.Kinds(target)
		made, err := r.Files.OfBranch(target, nil).WriteTree(r.Ctx, "/into", false, &tarFile)
		Must(t, err)
		Equal(t, "the message", made.Message, "copy into /into")
		Equal(t, "the history", r.Kinds(target), before+" files")
		Equal(t, "the files", r.Sh(target, "cat /into/src/a; cat /into/src/sub/b"), "1\n2")
	})
}

func TestChangesThatAnswerWithAnEntryAreCommittedToo(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		before := r.Kinds(b)
		files := r.Files.OfBranch(b, nil)
		put, err := files.Put(r.Ctx, "/a", nil, strings.NewReader("four"))
		Must(t, err)
		Equal(t, "the new file's size", put.Size, 4)
		folder, err := files.AddFolder(r.Ctx, "/dir")
		Must(t, err)
		Equal(t, "the new folder's type", access.FileView(folder).Type, api.FileFolder)
		renamed, err := files.Rename(r.Ctx, "/a", "/dir/b")
		Must(t, err)
		Equal(t, "the new path", renamed.Path, "/dir/b")
		_, err = files.Describe(r.Ctx, "/a")
		WantCode(t, "the old path", err, api.CodeNotFound)
		inside, err := files.Walk(r.Ctx, "/dir", 1)
		Must(t, err)
		Equal(t, "the names in the folder", len(inside), 1)
		Equal(t, "the history", r.Kinds(b), before+" files files files")
	})
}

func TestAReadOnlyKeyReadsFilesButWakesNoBranch(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo text > /f")
		key, err := r.Engine.Keys.Create(r.Ctx, r.ID, api.KeyRequest{Access: api.AccessReadOnly}, "")
		Must(t, err)
		readOnly, leave, err := r.Engine.Gate.Authenticate(r.Ctx, key.Secret)
		Must(t, err)
		defer leave()
		wantText := func(ctx context.Context, files access.FileSystem) {
			t.Helper()
			text, err := read(ctx, files, "/f")
			Must(t, err)
			Equal(t, "the file", text, "text\n")
		}
		live := r.Files.OfBranch(b, nil)
		wantText(readOnly, live)

		for verb, state := range map[branch.Verb]api.State{branch.Suspend: api.StateSuspended, branch.Hibernate: api.StateHibernated} {
			r.Ask(b, verb)
			_, err = read(readOnly, live, "/f")
			faulttest.WantRefusal(t, err, api.CodeForbidden, string(state))
			wantText(readOnly, filesOfCommit(r, b))
			Equal(t, "the state after the key's reads", r.Show(b).State, state)
			wantText(r.Ctx, live)
			Equal(t, "the state after the operator's read", r.Show(b).State, api.StateRunning)
		}
	})
}
