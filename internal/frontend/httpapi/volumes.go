package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// BranchVolume holds the parameters that name a volume which a branch has attached.
type BranchVolume struct {
	BranchPath
	NamePath
}

type (
	volumeCreate struct {
		Upload
		Name       string `query:"name" required:"true" doc:"The volume's name: ASCII letters, digits and _ . -, starting with a letter or a digit."`
		KeepOwners bool   `query:"keep_owners" doc:"Keeps the owners that the tar file gives. Otherwise everything belongs to root."`
	}
	volumeAttach struct {
		BranchPath
		Body api.VolumeMount
	}
	volumeSave struct {
		BranchVolume
		Body *api.SaveVolumeRequest
	}
)

func (s *server) volumeRoutes() {
	sec := s.section("Volumes",
		"A volume is a named tree of files with numbered versions. A machine that attaches one gets a copy of its "+
			"own, which takes no time or room, and which is part of its commits. An operation under `/branches` wakes "+
			"the branch, and makes one commit of kind `volume`.")

	route(sec, operation{
		id:          "listVolumes",
		pattern:     "GET /volumes",
		summary:     "List the volumes",
		description: "Lists the org's volumes with their versions, sorted by name.",
	}, func(ctx context.Context, _ *struct{}) (list api.VolumeList, err error) {
		list.Items, err = org(ctx).Volumes.List(ctx)
		return list, err
	})

	upload(sec, operation{
		id:      "createVolume",
		pattern: "POST /volumes",
		summary: "Make a volume",
		description: "Makes a volume whose first version has the files in the request's body, which is a tar file. " +
			"Without a body, the volume is empty. The body is read no faster than it is stored, so what has been sent " +
			"shows the progress.",
	}, func(ctx context.Context, in *volumeCreate) (api.Volume, error) {
		return org(ctx).Volumes.Create(ctx, in.Name, in.content, in.KeepOwners)
	})

	action(sec, operation{
		id:          "removeVolume",
		pattern:     "DELETE /volumes/{name}",
		summary:     "Remove a volume",
		description: "Removes a volume with all its versions. The machines and commits that have it attached stay whole.",
	}, func(ctx context.Context, in *NamePath) error {
		return org(ctx).Volumes.Remove(ctx, in.Name)
	})

	route(sec, operation{
		id:          "attachVolume",
		pattern:     "POST /branches/{branch}/volumes",
		summary:     "Attach a volume",
		description: "Mounts a version of a volume in the branch's machine, and commits.",
	}, func(ctx context.Context, in *volumeAttach) (api.Commit, error) {
		return org(ctx).Mounts.Attach(ctx, in.Branch, in.Body)
	})

	route(sec, operation{
		id:      "saveVolume",
		pattern: "POST /branches/{branch}/volumes/{name}/save",
		summary: "Save a volume",
		description: "Makes the branch's copy of a volume the volume's next version, and commits. The commit's `volumes` " +
			"has the new version's number. It fails with `volume_changed` if another save came between.",
	}, func(ctx context.Context, in *volumeSave) (api.Commit, error) {
		var req api.SaveVolumeRequest
		if in.Body != nil {
			req = *in.Body
		}
		return org(ctx).Mounts.Save(ctx, in.Branch, in.Name, req)
	})

	route(sec, operation{
		id:      "detachVolume",
		pattern: "DELETE /branches/{branch}/volumes/{name}",
		summary: "Detach a volume",
		description: "Unmounts a volume, and commits. What the machine wrote to it and did not save stays only in the " +
			"earlier commits. It fails with `file_failed` if a program is using the volume.",
	}, func(ctx context.Context, in *BranchVolume) (api.Commit, error) {
		return org(ctx).Mounts.Detach(ctx, in.Branch, in.Name)
	})
}
