package httpapi

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

type (
	checkQuery struct {
		ReadData bool `query:"read_data" doc:"Reads every stored byte, and not only the structure."`
	}
	historyExport struct {
		RefPath
		Warnings
	}
	historyImport struct {
		Upload
		Name string `query:"name" doc:"The new branch's name. By default it is the name that the exported branch had, if that is free."`
	}
)

func (s *server) storageRoutes() {
	sec := s.section("Stored data",
		"These operations measure, free, check and copy what is stored.")

	route(sec, operation{
		id:          "collect",
		pattern:     "POST /gc",
		summary:     "Collect garbage",
		description: "Frees whatever no living branch, tag or volume keeps.",
	}, func(ctx context.Context, _ *struct{}) (api.Collected, error) {
		return org(ctx).Collector.Collect(ctx)
	})

	route(sec, operation{
		id:          "getStorage",
		pattern:     "GET /storage",
		summary:     "Report storage",
		description: "Reports how much the org stores, and how much releasing each branch or removing each volume would free.",
	}, func(ctx context.Context, _ *struct{}) (api.Storage, error) {
		return org(ctx).Collector.Footprint(ctx)
	})

	route(sec, operation{
		id:          "check",
		pattern:     "POST /check",
		summary:     "Check for damage",
		description: "Looks for damage in what the org stores. Finding damage is not a failure: the reply lists it.",
	}, func(ctx context.Context, in *checkQuery) (api.Inspection, error) {
		return org(ctx).Checker.Check(ctx, in.ReadData)
	})

	download(sec, operation{
		id:      "exportHistory",
		pattern: "GET /refs/{ref}/export",
		summary: "Export a commit with its history",
		description: "Returns a commit and its history as one file. If the file lacks output that is damaged, the " +
			"reply has the header `Ramet-Warning`.",
	}, bytesType, func(ctx context.Context, in *historyExport, w io.Writer) error {
		return org(ctx).Exporter.Export(ctx, in.Ref, w, in.warn)
	})

	upload(sec, operation{
		id:          "importHistory",
		pattern:     "POST /import",
		summary:     "Import an exported file",
		description: "Makes a hibernated branch from the request's body, which is a file that an export wrote.",
	}, func(ctx context.Context, in *historyImport) (api.Branch, error) {
		return org(ctx).Importer.Import(ctx, in.Name, in.content)
	})

	download(sec, operation{
		id:      "backup",
		pattern: "GET /backup",
		summary: "Back up the home",
		description: "Returns a copy of the daemon's home as a tar file, without the master key. It fails with " +
			"`key_not_saved` until that key has a copy outside the home.",
		policy: policy{access: operatorOnly},
	}, tarType, func(ctx context.Context, _ *struct{}, w io.Writer) error {
		return s.Backup(ctx, w)
	})

	route(sec, operation{
		id:          "rotateKey",
		pattern:     "POST /rotate-key",
		summary:     "Rotate the master key",
		description: "Makes a new master key, and seals the orgs' data keys with it.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, _ *struct{}) (api.Rotation, error) {
		return s.Rotate(ctx)
	})
}
