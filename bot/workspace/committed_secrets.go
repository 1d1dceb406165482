package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/secrets"
)

// Limits of one scan for committed secrets.
const (
	maxSecretFileBytes = 1 << 20
	maxSecretScanBytes = 8 << 20
	historyScanTimeout = 10 * time.Second
)

// secretFilePathspecs select a superset of the paths that policy.IsSecretFile accepts.
var secretFilePathspecs = []string{":(glob,icase)**/.env*", ":(icase)secrets"}

var errScanLimit = fmt.Errorf("afk scans files of up to %d MiB, %d MiB in all, and a limited number of values", maxSecretFileBytes>>20, maxSecretScanBytes>>20)

// CommittedSecrets collects the secrets in every version of the repository's secret files that checkouts can read.
type CommittedSecrets struct {
	Values secrets.ValueSet

	repo           *git.Repo
	console        *console.Console
	gitleaksConfig atomic.Value // []byte, from the base branch
	scannedBlobs   sync.Map     // set of IDs
}

// NewCommittedSecrets returns an empty collection, which scans older commits as repo fetches them in the background.
func NewCommittedSecrets(repo *git.Repo, log *console.Console) *CommittedSecrets {
	c := &CommittedSecrets{repo: repo, console: log}
	repo.SetHistoryInspector(func(ctx context.Context, history *git.Repo) {
		ctx, cancel := context.WithTimeout(ctx, historyScanTimeout)
		defer cancel()
		versions, err := history.ListFileVersions(ctx, []string{"--all"}, secretFilePathspecs)
		c.logIncompleteScan(errors.Join(err, c.scanVersions(history, versions)))
	})
	return c
}

// ScanStartPoint scans the commits of the base and the work branch that are already fetched.
func (c *CommittedSecrets) ScanStartPoint(ctx context.Context, start StartPoint) error {
	config, _ := c.repo.ReadObject(start.BaseTip + ":.gitleaks.toml") // a missing file adds no rules
	c.gitleaksConfig.Store(config)
	commits := slices.DeleteFunc([]string{start.Head, start.BaseTip, start.BranchTip}, func(id string) bool { return id == "" })
	versions, err := c.repo.ListFileVersions(ctx, commits, secretFilePathspecs)
	if err == nil {
		c.logIncompleteScan(c.scanVersions(c.repo, versions))
	}
	return err
}

func (c *CommittedSecrets) scanVersions(repo *git.Repo, versions []git.TreeEntry) (limitErr error) {
	versions = slices.DeleteFunc(versions, func(file git.TreeEntry) bool { return !policy.IsSecretFile(file.Path) })
	if len(versions) == 0 {
		return nil
	}
	config, _ := c.gitleaksConfig.Load().([]byte)
	scanner, err := secrets.NewScanner(nil, config, nil)
	if err != nil {
		return err
	}
	remainingBytes := maxSecretScanBytes
	for _, file := range versions {
		if _, isScanned := c.scannedBlobs.Load(file.ID); isScanned {
			continue
		}
		_, size, err := repo.StatObject(file.ID)
		if err == nil && size > min(maxSecretFileBytes, remainingBytes) {
			limitErr = errScanLimit
			continue
		}
		content, err := repo.ReadObject(file.ID)
		if err != nil {
			return err
		}
		if !c.Values.Add(scanner.FindValues(file.Path, content)...) {
			return errScanLimit
		}
		remainingBytes -= size
		c.scannedBlobs.Store(file.ID, true)
	}
	return limitErr
}

func (c *CommittedSecrets) logIncompleteScan(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		c.console.Logf("Some versions of `.env*` and `secrets/` files were not scanned, so their secrets are not redacted from model requests: %v.", err)
	}
}
