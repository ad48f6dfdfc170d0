package httpapi

import (
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// BranchPath is the path parameter that names a branch.
type BranchPath struct {
	Branch string `path:"branch" doc:"The branch's id, a unique prefix of its id, or its name."`
}

type branchFilter struct {
	State api.State `query:"state" enum:"creating,running,suspended,hibernated,resuming,released" doc:"Lists only the branches in this state. By default, all that are not released are listed."`
	LabelFilter
}

// LabelFilter is the query parameter that selects branches by their labels.
type LabelFilter struct {
	Labels []string `query:"label,explode" doc:"A label, as key=value. It may be repeated, and a branch must have all of them."`
}

func (f LabelFilter) labels() (map[string]string, error) { return parsePairs(f.Labels, "a label") }

// parsePairs turns key=value strings into a map. what names one of them in an error message.
func parsePairs(list []string, what string) (map[string]string, error) {
	all := map[string]string{}
	for _, pair := range list {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, api.Errorf(api.CodeInvalidRequest, "%.200q is not %s", pair, what).WithHint("Write key=value.")
		}
		all[key] = value
	}
	return all, nil
}

// branchWith is the input of an operation that takes a branch and a JSON body.
type branchWith[T any] struct {
	BranchPath
	Body T
}

func (s *server) branchRoutes() {
	sec := s.section("Branches",
		"A branch is a line of commits with a head, an output log and at most one VM. Its policies are "+
			"`network`, `idle_ms`, `expire_ms`, `keep_last` and `keep_ms`, and they can change while it "+
			"lives. A value of 0 turns a policy off.")

	route(sec, operation{
		id:      "spawn",
		pattern: "POST /branches",
		summary: "Start a branch from an image",
		description: "Starts a branch in a new sandbox, and waits until it runs. The first spawn of an image builds " +
			"and boots it. Meanwhile, `task` in the daemon's status gives the progress.",
		policy: policy{placement: hostForSpawn},
	}, func(ctx context.Context, in *body[api.SpawnRequest]) (api.Branch, error) {
		return org(ctx).Creator.Spawn(ctx, in.Body)
	})

	route(sec, operation{
		id:      "fork",
		pattern: "POST /forks",
		summary: "Fork a commit",
		description: "Starts new sandboxes whose machines are exactly in a commit's state. Either all of the forks are " +
			"made or none is.",
		policy: policy{page: pageAllowed, placement: hostForFork},
	}, func(ctx context.Context, in *body[api.ForkRequest]) (list api.BranchList, err error) {
		list.Items, err = org(ctx).Creator.Fork(ctx, in.Body)
		return list, err
	})

	route(sec, operation{
		id:      "restore",
		pattern: "POST /restores",
		summary: "Restore a commit",
		description: "Starts a new branch at a commit's state, in the same sandbox. The old branch is left as it is, " +
			"unless `hibernate` names it.",
		policy: policy{page: pageAllowed, placement: hostForRestore},
	}, func(ctx context.Context, in *body[api.RestoreRequest]) (api.Branch, error) {
		return org(ctx).Creator.Restore(ctx, in.Body)
	})

	route(sec, operation{
		id:      "listBranches",
		pattern: "GET /branches",
		summary: "List branches",
		description: "Lists the org's branches, oldest first. Released branches are listed only if `state` asks for " +
			"them.",
		policy: policy{page: pageAllowed},
	}, func(ctx context.Context, in *branchFilter) (list api.BranchList, err error) {
		labels, err := in.labels()
		if err != nil {
			return list, err
		}
		list.Items, err = org(ctx).Branches.List(ctx, in.State, labels)
		return list, err
	})

	route(sec, operation{
		id:          "getBranch",
		pattern:     "GET /branches/{branch}",
		summary:     "Describe a branch",
		description: "Returns a branch, even one that has been released.",
		policy:      policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *BranchPath) (api.Branch, error) {
		return org(ctx).Branches.Get(ctx, in.Branch)
	})

	route(sec, operation{
		id:      "updateBranch",
		pattern: "PATCH /branches/{branch}",
		summary: "Change a branch's policies",
		description: "Replaces the policies that the body gives, and leaves the others as they are. It does not wake " +
			"the branch.",
		policy: policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *branchWith[api.Policies]) (api.Branch, error) {
		return org(ctx).Branches.Update(ctx, in.Branch, in.Body)
	})

	route(sec, operation{
		id:          "resize",
		pattern:     "POST /branches/{branch}/resize",
		summary:     "Grow a machine",
		description: "Adds vCPUs, memory or disk to a running machine, and commits it.",
	}, func(ctx context.Context, in *branchWith[api.ResizeRequest]) (api.Branch, error) {
		return org(ctx).Branches.Resize(ctx, in.Branch, in.Body)
	})

	route(sec, operation{
		id:      "listRefusals",
		pattern: "GET /branches/{branch}/refusals",
		summary: "List refused connections",
		description: "Lists the names and addresses that the egress rules have lately kept the branch's VM from " +
			"reaching.",
		policy: policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *BranchPath) (list api.RefusalList, err error) {
		list.Items, err = org(ctx).Branches.Refusals(ctx, in.Branch)
		return list, err
	})

	route(sec, operation{
		id:          "suspend",
		pattern:     "POST /branches/{branch}/suspend",
		summary:     "Suspend a branch",
		description: "Pauses the branch's vCPUs. Its VM stays in memory.",
		policy:      policy{idempotency: memoryReceipt, placement: ownerWithoutWaking},
	}, changeState(branch.Suspend))

	route(sec, operation{
		id:          "resume",
		pattern:     "POST /branches/{branch}/resume",
		summary:     "Resume a branch",
		description: "Wakes a branch that is suspended or hibernated.",
		policy:      policy{page: pageAllowed, idempotency: memoryReceipt},
	}, changeState(branch.Resume))

	route(sec, operation{
		id:          "hibernate",
		pattern:     "POST /branches/{branch}/hibernate",
		summary:     "Hibernate a branch",
		description: "Commits the branch, and then frees its VM.",
		policy:      policy{page: pageAllowed, placement: ownerWithoutWaking},
	}, changeState(branch.Hibernate))

	route(sec, operation{
		id:      "release",
		pattern: "DELETE /branches/{branch}",
		summary: "Release a branch",
		description: "Ends a branch for good. Its forks live on, and garbage collection frees whatever no living " +
			"branch or tag keeps.",
		policy: policy{page: pageAllowed, placement: ownerWithoutWaking},
	}, changeState(branch.Release))
}

// changeState returns the handler of an operation that changes a branch's state.
func changeState(verb branch.Verb) func(context.Context, *BranchPath) (api.Branch, error) {
	return func(ctx context.Context, in *BranchPath) (api.Branch, error) {
		return org(ctx).Branches.ChangeState(ctx, in.Branch, verb)
	}
}
