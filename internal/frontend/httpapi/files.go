package httpapi

import (
	"context"
	"io"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
)

// GuestPath is the query parameter that names a file or a folder in a guest.
type GuestPath struct {
	Path string `query:"path" required:"true" doc:"A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do."`
}

// BranchFile holds the parameters that name a file in a branch's live machine.
type BranchFile struct {
	BranchPath
	GuestPath
}

func (in *BranchFile) locate(ctx context.Context) (access.FileSystem, string) {
	return org(ctx).Files.OfBranch(in.Branch, nil), in.Path
}

// CommitFile holds the parameters that name a file in a commit.
type CommitFile struct {
	RefPath
	GuestPath
	Warnings
}

func (in *CommitFile) locate(ctx context.Context) (access.FileSystem, string) {
	return org(ctx).Files.OfCommit(in.Ref, in.warn), in.Path
}

// TreeFormat is the query parameter that chooses how a tar file holds sparse files.
type TreeFormat struct {
	Sparse bool `query:"sparse" doc:"Leaves the holes of sparse files out of the tar file, in GNU's format. GNU tar, bsdtar, Python and Go read that, but node-tar and BusyBox do not. Otherwise holes come as zeros."`
}

type (
	branchTree struct {
		BranchFile
		TreeFormat
	}
	commitTree struct {
		CommitFile
		TreeFormat
	}
)

// FileChange holds the parameters of every operation that changes a file and commits.
type FileChange struct {
	BranchFile
	Metadata []string `query:"metadata,explode" doc:"Metadata for the commit, as key=value. It may be repeated."`
}

// commit calls change with the branch's files, set up to give their commit the request's metadata.
func (in *FileChange) commit(ctx context.Context, change func(access.FileSystem) (api.Commit, error)) (api.Commit, error) {
	metadata, err := parsePairs(in.Metadata, "metadata")
	if err != nil {
		return api.Commit{}, err
	}
	return change(org(ctx).Files.OfBranch(in.Branch, metadata))
}

type (
	fileWrite struct {
		FileChange
		Upload
		Mode string `query:"mode" pattern:"^[0-7]{3,4}$" doc:"The file's permission bits, in octal. By default an existing file keeps its mode, and a new one gets 644."`
	}
	treeWrite struct {
		FileChange
		Upload
		KeepOwners bool `query:"keep_owners" doc:"Keeps the owners that the tar file gives. Otherwise everything belongs to the image's user."`
	}
	fileMove struct {
		FileChange
		To string `query:"to" required:"true" doc:"The new path, or a folder to move into."`
	}
	fileRemove struct {
		FileChange
		Recursive bool `query:"recursive" doc:"Removes a folder with everything in it."`
	}
)

func (s *server) fileRoutes() {
	sec := s.section("Files",
		"An operation under `/branches` wakes the branch and uses its machine as it is now, and each "+
			"change makes one commit of kind `files`. An operation under `/refs` reads a throwaway copy of a "+
			"commit, and wakes nothing. If only that commit's disk could be read, the reply has the header "+
			"`Ramet-Warning`.")

	route(sec, operation{
		id:          "listFiles",
		pattern:     "GET /branches/{branch}/files",
		summary:     "List a folder",
		description: "Lists the entries of a folder in the branch's machine, sorted by name.",
	}, listFiles[*BranchFile])

	route(sec, operation{
		id:          "statFile",
		pattern:     "GET /branches/{branch}/files/stat",
		summary:     "Describe a file",
		description: "Describes a file, folder or other entry in the branch's machine, without following a symlink.",
	}, statFile[*BranchFile])

	download(sec, operation{
		id:          "readFile",
		pattern:     "GET /branches/{branch}/files/content",
		summary:     "Read a file",
		description: "Returns the bytes of a file in the branch's machine.",
	}, bytesType, readFile[*BranchFile])

	download(sec, operation{
		id:      "readTree",
		pattern: "GET /branches/{branch}/files/tree",
		summary: "Read a tree of files",
		description: "Returns everything at a path in the branch's machine, as a tar file. The guest chooses the names " +
			"in it, so do not trust them.",
	}, tarType, func(ctx context.Context, in *branchTree, w io.Writer) error {
		return readTree(ctx, in, in.TreeFormat, w)
	})

	route(sec, operation{
		id:          "listFilesAt",
		pattern:     "GET /refs/{ref}/files",
		summary:     "List a folder of a commit",
		description: "Lists the entries of a folder as a commit has it, sorted by name.",
		policy:      policy{placement: hostForRefCopy},
	}, listFiles[*CommitFile])

	route(sec, operation{
		id:          "statFileAt",
		pattern:     "GET /refs/{ref}/files/stat",
		summary:     "Describe a file of a commit",
		description: "Describes a file, folder or other entry as a commit has it, without following a symlink.",
		policy:      policy{placement: hostForRefCopy},
	}, statFile[*CommitFile])

	download(sec, operation{
		id:          "readFileAt",
		pattern:     "GET /refs/{ref}/files/content",
		summary:     "Read a file of a commit",
		description: "Returns the bytes of a file as a commit has it.",
		policy:      policy{placement: hostForRefCopy},
	}, bytesType, readFile[*CommitFile])

	download(sec, operation{
		id:      "readTreeAt",
		pattern: "GET /refs/{ref}/files/tree",
		summary: "Read a tree of files of a commit",
		description: "Returns everything at a path as a commit has it, as a tar file. The guest chooses the names in " +
			"it, so do not trust them.",
		policy: policy{placement: hostForRefCopy},
	}, tarType, func(ctx context.Context, in *commitTree, w io.Writer) error {
		return readTree(ctx, in, in.TreeFormat, w)
	})

	upload(sec, operation{
		id:      "writeFile",
		pattern: "PUT /branches/{branch}/files/content",
		summary: "Write a file",
		description: "Replaces a file with the request's body, makes the folders above it, and commits. The file is " +
			"written whole or not at all. Blocks of zeros become holes.",
	}, func(ctx context.Context, in *fileWrite) (api.Commit, error) {
		return in.commit(ctx, func(files access.FileSystem) (api.Commit, error) {
			return files.WriteFile(ctx, in.Path, in.mode(), in.content)
		})
	})

	upload(sec, operation{
		id:          "writeTree",
		pattern:     "PUT /branches/{branch}/files/tree",
		summary:     "Write a tree of files",
		description: "Unpacks the request's body, which is a tar file, in a folder, and commits. Holes and blocks of zeros become holes.",
	}, func(ctx context.Context, in *treeWrite) (api.Commit, error) {
		return in.commit(ctx, func(files access.FileSystem) (api.Commit, error) {
			return files.WriteTree(ctx, in.Path, in.KeepOwners, in.content)
		})
	})

	lending(sec, operation{
		id:      "syncFolder",
		pattern: "GET /branches/{branch}/sync",
		summary: "Sync a folder",
		description: "Carries the changes of the client's folder into a folder of the branch's machine, or the other " +
			"way. A pass that changes the machine makes one commit. A conflict is part of the result, and is no error.",
	}, func(ctx context.Context, in *BranchPath, call lendingCall[api.SyncRequest, api.SyncProgress]) (api.SyncResult, error) {
		return org(ctx).Syncs.Run(ctx, in.Branch, call.Request, call.Folder, call.Report)
	})

	route(sec, operation{
		id:          "makeFolder",
		pattern:     "POST /branches/{branch}/files/mkdir",
		summary:     "Make a folder",
		description: "Makes a folder and any that are missing above it, and commits.",
	}, func(ctx context.Context, in *FileChange) (api.Commit, error) {
		return in.commit(ctx, func(files access.FileSystem) (api.Commit, error) {
			return files.MakeFolder(ctx, in.Path)
		})
	})

	route(sec, operation{
		id:          "moveFile",
		pattern:     "POST /branches/{branch}/files/move",
		summary:     "Move a file or a folder",
		description: "Renames a file or a folder, or moves it into another folder, and commits.",
	}, func(ctx context.Context, in *fileMove) (api.Commit, error) {
		return in.commit(ctx, func(files access.FileSystem) (api.Commit, error) {
			return files.MoveFile(ctx, in.Path, in.To)
		})
	})

	route(sec, operation{
		id:          "removeFile",
		pattern:     "DELETE /branches/{branch}/files",
		summary:     "Remove a file or a folder",
		description: "Removes a file or a folder, and commits. A folder must be empty unless `recursive` is set.",
	}, func(ctx context.Context, in *fileRemove) (api.Commit, error) {
		return in.commit(ctx, func(files access.FileSystem) (api.Commit, error) {
			return files.RemoveFile(ctx, in.Path, in.Recursive)
		})
	})
}

// mode returns the permission bits that the request asks for, or -1 if it leaves them to the guest.
func (in *fileWrite) mode() int {
	mode, err := strconv.ParseInt(in.Mode, 8, 0)
	if err != nil {
		// huma has checked the parameter's pattern, so the parameter is absent.
		return -1
	}
	return int(mode)
}

// fileLocator is a *BranchFile or a *CommitFile. The operations that read serve both alike.
type fileLocator interface {
	locate(context.Context) (files access.FileSystem, path string)
}

func listFiles[In fileLocator](ctx context.Context, in In) (list api.FileList, err error) {
	files, path := in.locate(ctx)
	list.Items, err = files.ListFiles(ctx, path)
	return list, err
}

func statFile[In fileLocator](ctx context.Context, in In) (api.File, error) {
	files, path := in.locate(ctx)
	return files.StatFile(ctx, path)
}

func readFile[In fileLocator](ctx context.Context, in In, w io.Writer) error {
	files, path := in.locate(ctx)
	return files.ReadFile(ctx, path, w)
}

func readTree(ctx context.Context, in fileLocator, format TreeFormat, w io.Writer) error {
	files, path := in.locate(ctx)
	if format.Sparse {
		return files.ReadSparseTree(ctx, path, w)
	}
	return files.ReadTree(ctx, path, w)
}
