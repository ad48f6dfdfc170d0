package httpapi

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

type (
	checkQuery struct {
		ReadData bool `query:"read_data" doc:"Read every byte, and not only the structure."`
	}
	historyExport struct {
		RefPath
		Warned
	}
	historyImport struct {
		Upload
		Name string `query:"name" doc:"By default the one that it had, if that is free."`
	}
)

func (s *server) storageRoutes() {
	route(s, "POST /gc", "collect", "Free what no living branch or tag keeps", func(ctx context.Context, _ *struct{}) (api.Collected, error) {
		return org(ctx).GC(ctx)
	})
	route(s, "GET /storage", "getStorage", "Report what releasing each branch would free", func(ctx context.Context, _ *struct{}) (api.Storage, error) {
		return org(ctx).Storage(ctx)
	})
	route(s, "POST /check", "check", "Look for damage in what the org stores", func(ctx context.Context, in *checkQuery) (api.Inspection, error) {
		return org(ctx).Check(ctx, in.ReadData)
	})
	download(s, "GET /refs/{ref}/export", "exportHistory", "Read a ref and its history as one file", bytesType, func(ctx context.Context, in *historyExport, w io.Writer) error {
		return org(ctx).Export(ctx, in.Ref, w, in.warn)
	})
	upload(s, "POST /import", "importHistory", "Make a hibernated branch from an exported file", func(ctx context.Context, in *historyImport) (api.Branch, error) {
		return org(ctx).Import(ctx, in.Name, in.content)
	})
	download(s, "GET /backup", "backup", "Read a copy of the home, as a tar file", tarType, func(ctx context.Context, _ *struct{}, w io.Writer) error {
		return s.Backup(ctx, w)
	})
	route(s, "POST /rotate-key", "rotateKey", "Seal the data keys with a new master key", func(ctx context.Context, _ *struct{}) (api.Rotation, error) {
		return s.Rotate(ctx)
	})
}
