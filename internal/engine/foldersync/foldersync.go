// Package foldersync carries the changes of a client's folder into a machine, or those of a machine's
// folder to the client. Both sides only lend their folders, so every decision is made here.
//
// Start at pass.run. It scans both sides (tree.go), reads what they last agreed on (record.go), decides
// (plan.go), and makes the changes (transfer.go). ignore.go says what it leaves out. This file runs a pass
// on a branch, and watch.go repeats that.
package foldersync

import (
	"context"
	"path"
	"path/filepath"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/engine/namelock"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Syncs runs the syncs of an org's branches. It is safe for concurrent use.
type Syncs struct {
	runner   *runner.Runner
	branches *runner.Branches
	budget   *admission.Budget
	// passes is held during a pass, by its branch and its client's folder, so that a record has one writer.
	passes namelock.Locks
	bases  *lru.Cache[baseKey, []byte]
}

// New returns the Syncs of a Runner's org.
func New(r *runner.Runner, budget *admission.Budget) *Syncs {
	return &Syncs{runner: r, branches: runner.NewBranches(r), budget: budget, bases: newBaseCache()}
}

// call is one call of Run.
type call struct {
	syncs *Syncs
	// branch is an id, since a name may come to mean another branch.
	branch   string
	req      api.SyncRequest
	receiver side
	folder   *lent.Folder
	report   func(api.SyncProgress)
	// image is the branch's, as of the last pass.
	image catalog.Image
	// unfinished says that a watch's last pass was cut, or that its sender changed under it.
	unfinished bool
}

// Run syncs the folder that a client has lent with one in a branch's machine. A conflict is part of
// the result, and no error. With req.Watch, each pass's result goes to report, and Run ends only with
// an error.
func (s *Syncs) Run(
	ctx context.Context, ref string, req api.SyncRequest, clientFolder *lent.Folder, report func(api.SyncProgress),
) (api.SyncResult, error) {
	req, err := normalize(req)
	if err != nil {
		return api.SyncResult{}, err
	}
	b, err := s.branches.Get(ctx, ref)
	if err != nil {
		return api.SyncResult{}, err
	}
	c := &call{syncs: s, branch: b.ID, req: req, receiver: client, folder: clientFolder, report: report}
	if req.Direction == api.SyncToMachine {
		c.receiver = machine
	}
	if req.Watch {
		return api.SyncResult{}, c.watch(ctx)
	}
	result, _, err := c.pass(ctx)
	return result, err
}

// maxFolderID limits the bytes of api.SyncRequest.FolderID.
const maxFolderID = 4096

// normalize checks a request, and cleans its paths to overwrite.
func normalize(req api.SyncRequest) (api.SyncRequest, error) {
	switch {
	case req.Direction != api.SyncToMachine && req.Direction != api.SyncFromMachine:
		return req, fault.Invalid("%.40q is no direction", req.Direction).WithHint("Use to_machine or from_machine.")
	case req.Path == "":
		return req, fault.Invalid("the request has no path").WithHint("Name a folder in the machine.")
	case req.FolderID == "" || len(req.FolderID) > maxFolderID:
		return req, fault.Invalid("folder_id must have 1 to %d bytes", maxFolderID).WithHint("Name the computer and the folder's path.")
	}
	if err := validate.Path(req.Path); err != nil {
		return req, err
	}
	if err := checkOuterIgnores(req.OuterIgnores); err != nil {
		return req, err
	}
	var cleaned []string
	for _, given := range req.Overwrite {
		if !filepath.IsLocal(given) {
			return req, fault.Invalid("%.200q is not a path inside the folder", given).
				WithHint("Write the path to overwrite relative to the folder, as a conflict names it, or a dot for the whole folder.")
		}
		cleaned = append(cleaned, path.Clean(given))
	}
	req.Overwrite = cleaned
	return req, validate.Metadata(req.Metadata)
}

// pass wakes the branch, makes one pass, and commits it if that changed the machine, even if it then
// failed. It also returns the sender's tree, which is nil if the pass failed before it had one.
func (c *call) pass(ctx context.Context) (api.SyncResult, *tree, error) {
	progress := newMeter(func(task api.Task) { c.report(api.SyncProgress{Task: &task}) })
	unlock, err := c.syncs.passes.LockContext(ctx, c.branch+c.req.FolderID)
	if err != nil {
		return api.SyncResult{}, nil, err
	}
	defer unlock()
	v, err := c.syncs.runner.Visit(ctx, c.branch)
	if err != nil {
		return api.SyncResult{}, nil, err
	}
	defer v.Leave()
	c.image = v.Image
	ctx, stop := v.StayAwake(ctx)
	defer stop()

	p := &pass{receiver: c.receiver, overwrite: c.req.Overwrite, meter: progress}
	p.outer[client] = c.req.OuterIgnores
	result, err := c.runOn(ctx, v, p)
	c.unfinished = p.senderChanged
	if !p.changed || c.receiver != machine {
		return result, p.sent, err
	}
	message := strings.ToValidUTF8("sync into "+c.req.Path, "\uFFFD")
	detail := catalog.CommitDetail{Message: message, Metadata: c.req.Metadata}
	commit, commitErr := v.Commit(ctx, catalog.Commit{Kind: api.KindFiles, CommitDetail: detail}, nil)
	result.Commit = &commit
	if err != nil {
		return result, p.sent, err
	}
	return result, p.sent, commitErr
}

// runOn gives a pass the folders of a visit's machine, and runs it.
func (c *call) runOn(ctx context.Context, v *runner.Visit, p *pass) (api.SyncResult, error) {
	recordFiles, err := c.borrow(ctx, v, guestproto.OpLendRecord)
	if err != nil {
		return api.SyncResult{}, err
	}
	defer recordFiles.giveBack()
	machineFiles, err := c.borrow(ctx, v, guestproto.OpLend)
	if err != nil {
		return api.SyncResult{}, err
	}
	defer machineFiles.giveBack()
	p.folders = [2]*lent.Folder{client: c.folder, machine: machineFiles.folder}
	p.record = recordSource{files: recordFiles.folder, bases: c.syncs.bases, name: c.branch + c.req.FolderID + c.req.Path}
	p.volumes = func(ctx context.Context) (notes, error) {
		return volumeNotes(machineFiles.loan.Path(), v.Attachments), v.CheckAttachments(ctx)
	}

	endWork := func() {}
	defer func() { endWork() }()
	p.beforeChange = func(ctx context.Context, files bool) error {
		if files {
			if err := c.syncs.budget.CheckStorage(); err != nil {
				return err
			}
			if err := v.BeginStep(ctx); err != nil {
				return err
			}
		}
		// A record that counts as work is kept by the next commit, fork or sleep.
		endWork = v.Machine.Link().BeginWork()
		return nil
	}
	return p.run(ctx)
}

// borrowed is a folder that a guest lends.
type borrowed struct {
	loan   *guestlink.Loan
	folder *lent.Folder
}

func (b borrowed) giveBack() {
	b.folder.Close()
	b.loan.Close()
	b.folder.Wait()
}

// borrow has the guest lend a folder. The folder outlasts ctx, so that a pass that is cut can wind up.
func (c *call) borrow(ctx context.Context, v *runner.Visit, op guestproto.Op) (borrowed, error) {
	loan, err := v.Machine.Link().Borrow(ctx, guestlink.Job{
		Request: guestproto.Request{Op: op, Path: c.req.Path, To: c.req.FolderID},
		User:    v.Image.User,
		WorkDir: v.Image.WorkDir,
	})
	if err != nil {
		return borrowed{}, err
	}
	_, f := lent.Borrow(context.WithoutCancel(ctx), loan)
	return borrowed{loan: loan, folder: f}, nil
}
