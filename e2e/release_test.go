//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// releaseCommit is the release that the upgrade tests start from.
const releaseCommit = "e41d429"

// version is one side of an upgrade: a source tree, and the binary that was built from it.
type version struct{ name, tree, binary string }

func currentVersion() version { return version{"current", "..", built + "/gateway"} }

func releaseVersion() version { return releaseIn(built) }

func releaseIn(dir string) version {
	return version{"release", filepath.Join(dir, "release"), filepath.Join(dir, "gateway-release")}
}

// command runs a program in the version's tree. Go gets the settings of mcptest.Build, and so shares its cache.
func (v version) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = v.tree
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false")
	return cmd
}

// buildRelease takes the release from the repository's history and builds it in dir.
// It runs outside the network namespace, since the release may need modules that the current tree does not.
func buildRelease(dir string) error {
	ctx := context.Background()
	release, archive := releaseIn(dir), filepath.Join(dir, "release.tar")
	said, err := exec.CommandContext(ctx, "git", "-C", "..", "archive", "--output", archive, releaseCommit).CombinedOutput()
	if err != nil {
		return fmt.Errorf("the upgrade tests need commit %s from this repository's history; "+
			"in a shallow clone, run 'git fetch --unshallow': git archive: %w\n%s", releaseCommit, err, said)
	}
	if err := os.Mkdir(release.tree, 0o700); err != nil {
		return err
	}
	for _, step := range []*exec.Cmd{
		release.command(ctx, "tar", "--extract", "--no-same-owner", "--file", archive),
		release.command(ctx, "go", "build", "-o", release.binary, "./cmd/gateway"),
	} {
		said, err := step.CombinedOutput()
		if err != nil {
			return fmt.Errorf("building the release, %s: %s: %w\n%s", releaseCommit, step.Args, err, said)
		}
	}
	return nil
}
