package fleet

import (
	"context"
	"maps"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// uploader gets this host's files into S3, for all orgs. With Config.ReportBeforeUpload, a commit's row
// says that it is only on this host until uploadAll has run.
type uploader struct {
	cfg    Config
	hostID string
	due    chan struct{} // Holds a token after a commit that is yet to be uploaded.
}

// uploadAll uploads all that this host has stored, and marks its commits as uploaded.
func (u *uploader) uploadAll(ctx context.Context) error {
	// The commits are read first, so that none is marked which came after the upload.
	commits, err := u.cfg.Catalog.CommitsOnlyOn(ctx, u.hostID)
	if err != nil {
		return err
	}
	if err := u.cfg.Bucket.Flush(ctx); err != nil || len(commits) == 0 {
		return err
	}
	return u.cfg.Catalog.MarkUploaded(ctx, slices.Collect(maps.Keys(commits)))
}

// uploads is an org's repo.Uploads.
type uploads struct{ member *member }

func (u uploads) Flush(ctx context.Context) error { return u.member.host.cfg.Bucket.Flush(ctx) }

func (u uploads) Track(commits []*catalog.Commit) (start func()) {
	h := u.member.host
	onlyOn := ""
	if h.cfg.ReportBeforeUpload {
		onlyOn = h.id
	}
	for _, c := range commits {
		c.OnlyOn = onlyOn
	}
	return func() {
		if onlyOn == "" || len(commits) == 0 {
			return
		}
		select {
		case h.uploader.due <- struct{}{}:
		default:
		}
	}
}

func (u uploads) IsUploaded(c catalog.Commit) *bool { return new(c.OnlyOn == "") }

func (u uploads) Await(ctx context.Context, c catalog.Commit) error {
	h, rows := u.member.host, u.member.rows
	if c.OnlyOn == "" || c.OnlyOn == h.id {
		return nil
	}
	holder, err := rows.HostByID(ctx, c.OnlyOn)
	if err == nil {
		_, err = call(ctx, h.peers.of(holder), uploadMethod, forOrg[none]{Org: rows.ID})
	} else if current, lookup := rows.Commit(ctx, c.ID); lookup == nil && current.OnlyOn == "" {
		// The host uploaded the commit before it left.
		return nil
	}
	return fault.OrMissing(
		err,
		api.Errorf(api.CodeStoreUnavailable, "commit %s is only on the disk of host %s, which is away", c.ID, c.OnlyOn).
			WithHint("Start that host again, or restore the last commit that `ramet log --json` shows as uploaded, and release the branch."),
	)
}

func (u uploads) AwaitAll(ctx context.Context) error {
	commits, err := u.member.rows.NotUploaded(ctx)
	if err != nil {
		return err
	}
	// A host uploads all that it has when it is asked for one commit.
	asked := map[string]bool{}
	for _, c := range commits {
		if asked[c.OnlyOn] {
			continue
		}
		asked[c.OnlyOn] = true
		if err := u.Await(ctx, c); err != nil {
			return err
		}
	}
	return nil
}
