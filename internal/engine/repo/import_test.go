package repo_test

import (
	"bytes"
	"testing"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func exportOf(r *Rig, ref string) []byte {
	r.T.Helper()
	var file bytes.Buffer
	_, err := exportTo(r.Ctx, r, ref, &file)
	Must(r.T, err)
	return file.Bytes()
}

// forgery is the content of an export of one commit, which a test changes and then writes as a file
// with a right checksum.
type forgery struct {
	header bundle.Header
	commit bundle.Commit
	pages  *store.Store
}

func readForgery(t *testing.T, file []byte) forgery {
	pages, err := store.Open(vfstest.New(), "/packs", seal.NewKey(), store.NewCache(0))
	Must(t, err)
	t.Cleanup(func() { Must(t, pages.Close()) })
	r, err := bundle.NewReader(bytes.NewReader(file))
	Must(t, err)
	t.Cleanup(r.Close)
	Must(t, r.Frames(func(api.Frame) error { return nil }))
	line, err := r.Commits(pages, func(bundle.Commit) error { return nil })
	Must(t, err)
	return forgery{header: r.Header, commit: line[0], pages: pages}
}

func (f forgery) importInto(r *Rig) error {
	var file bytes.Buffer
	w, err := bundle.NewWriter(&file, f.header)
	Must(r.T, err)
	Must(r.T, w.Commit(r.Ctx, f.pages, f.commit))
	Must(r.T, w.End())
	_, err = r.Importer.Import(r.Ctx, "", &file)
	return err
}

func TestAnImportRefusesWhatNoDaemonCouldHaveExported(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		file := exportOf(r, r.NewBranch())
		genuine := readForgery(t, file)
		for _, c := range []struct {
			about string
			forge func(*forgery)
		}{
			{"impossible id", func(f *forgery) { f.commit.ID = "../x" }},
			{"impossible kind or tag", func(f *forgery) { f.commit.Tags = []string{"not a tag"} }},
			{"impossible piece of metadata", func(f *forgery) { f.commit.Metadata = map[string]string{"": "no key"} }},
			{"impossible shape", func(f *forgery) { f.commit.Shape.VCPU = -1 }},
			{"impossible size", func(f *forgery) { f.commit.Shape.DiskBytes *= 2 }},
			{"impossible volume", func(f *forgery) { f.commit.Attachments = []catalog.Attachment{{Name: "v", Path: "/v", Slot: -1}} }},
			{"impossible size", func(f *forgery) { f.commit.Attachments = []catalog.Attachment{{Name: "v", Path: "/v"}} }},
			{"impossible link", func(f *forgery) { f.commit.Link = store.Volume{Size: store.PageSize} }},
			{"not a name", func(f *forgery) { f.header.Name = "not a name" }},
		} {
			forged := genuine
			c.forge(&forged)
			faulttest.WantRefusal(t, forged.importInto(r), api.CodeInvalidRequest, c.about)
		}
		_, err := r.Importer.Import(r.Ctx, "", bytes.NewReader(file[:len(file)-20]))
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "not a whole export")

		Must(t, genuine.importInto(r))
		all, err := r.Branches.List(r.Ctx, "", nil)
		Must(t, err)
		Equal(t, "the source and the one import", len(all), 2)
	})
}

func TestAnImportKeepsTheNameAndTheIDsThatItCanAndMay(t *testing.T) {
	Run(t, func(t *testing.T, source *Rig) {
		b, err := source.Creator.Spawn(source.Ctx, api.SpawnRequest{BranchOptions: api.BranchOptions{Name: "work"}})
		Must(t, err)
		file := exportOf(source, b.ID)

		r := Open(t, NewHome(t))
		_, err = r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{Trusted: new(false), RequestsPerSecond: new(0)})
		Must(t, err)
		key, err := r.Engine.Keys.Create(r.Ctx, r.ID, api.KeyRequest{}, "")
		Must(t, err)
		untrusted, leave, err := r.Engine.Gate.Authenticate(r.Ctx, key.Secret)
		Must(t, err)
		defer leave()
		imported, err := r.Importer.Import(untrusted, "other", bytes.NewReader(file))
		Must(t, err)
		Equal(t, "an untrusted caller keeps the ids", imported.Head == b.Head, false)

		imported, err = r.Importer.Import(r.Ctx, "", bytes.NewReader(file))
		Must(t, err)
		Equal(t, "the operator's head", imported.Head, b.Head)
		Equal(t, "its name", imported.Name, "work")
		imported, err = r.Importer.Import(r.Ctx, "", bytes.NewReader(file))
		Must(t, err)
		Equal(t, "a second import keeps the ids", imported.Head == b.Head, false)
		Equal(t, "its name", imported.Name, "")
		_, err = r.Importer.Import(r.Ctx, "work", bytes.NewReader(file))
		WantCode(t, "a name that was asked for and is taken", err, api.CodeNameTaken)
	})
}
