package git

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/errgroup"
)

// maxSubmodules limits the submodule repositories fetched, including nested ones.
const maxSubmodules = 500

type submodule struct {
	name, path, commit string
	repo               *Repo // nil unless commit was fetched
}

func (w *WorkTree) readGitmodules(ctx context.Context) map[string]string {
	config, err := w.repo.readConfigBlob(ctx, w.Tree+":.gitmodules")
	if err != nil {
		w.FetchErrors = append(w.FetchErrors, fmt.Errorf("the submodules in %s: %w", path.Join(w.Dir, ".gitmodules"), err))
	}
	return config
}

// loadSubmodules lists the submodules of w, and fetches the commits of those declared in config.
func (r *Repo) loadSubmodules(ctx context.Context, source *Repo, w *WorkTree, config map[string]string) ([]submodule, error) {
	names := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(key, "submodule."), ".path"); ok {
			names[path.Clean(config[key])] = name
		}
	}
	entries, err := r.runLsTree(ctx, "-rd", w.Tree) // directories and submodules only
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e TreeEntry) bool { return !e.IsSubmodule() })
	list, failures := make([]submodule, len(entries)), make([]error, len(entries))
	var group errgroup.Group
	group.SetLimit(4)
	for i, entry := range entries {
		s := &list[i]
		*s = submodule{name: names[entry.Path], path: entry.Path, commit: entry.ID}
		if s.name == "" || config["submodule."+s.name+".update"] == "none" {
			continue
		}
		group.Go(func() (err error) {
			if source.clone != nil {
				s.repo, err = r.importLocalSubmodule(ctx, source.clone, s.path, s.commit)
			} else {
				s.repo, err = r.fetchSubmodule(ctx, source.remote, config["submodule."+s.name+".url"], s.commit)
			}
			if err != nil {
				failures[i] = fmt.Errorf("the submodule %s, which remains empty: %w", path.Join(w.Dir, s.path), err)
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	for _, failure := range failures {
		if failure != nil {
			w.FetchErrors = append(w.FetchErrors, failure)
		}
	}
	return list, err
}

// readConfigBlob parses a blob in git-config format, such as "TREE:.gitmodules". It returns nil for a missing blob.
func (r *Repo) readConfigBlob(ctx context.Context, name string) (map[string]string, error) {
	id := r.ResolveID(name)
	if id == "" {
		return nil, nil
	}
	out, err := r.runGit(ctx, nil, "config", "--no-includes", "--blob="+id, "-z", "--list")
	config := map[string]string{}
	for _, entry := range splitNUL(out) {
		key, value, _ := strings.Cut(entry, "\n")
		config[key] = value
	}
	return config, err
}

// fetchSubmodule fetches commit into r's object store. The returned Repo shares
// that store, and has its own remote and shallow boundary.
func (r *Repo) fetchSubmodule(ctx context.Context, parent Remote, address, commit string) (*Repo, error) {
	remote, err := parent.resolveSubmoduleRemote(address)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprint(remote.URL, remote.GetToken != nil)
	cached, loaded := r.submoduleRepos.LoadOrStore(key, &Repo{
		dir: filepath.Join(r.dir, "modules", rand.Text()), storeDir: r.storeDir, remote: remote, environ: r.environ,
	})
	if !loaded && r.submoduleCount.Add(1) > maxSubmodules {
		r.submoduleRepos.Delete(key)
		return nil, fmt.Errorf("afk fetches at most %d submodules", maxSubmodules)
	}
	module := cached.(*Repo)
	if err := module.fetchOnce(ctx, commit, func() error { return module.fetchCommit(ctx, commit) }); err != nil {
		return nil, err
	}
	return module, nil
}

func (r *Repo) fetchCommit(ctx context.Context, commit string) error {
	r.fetchMu.Lock()
	defer r.fetchMu.Unlock()
	if err := r.createLayout(); err != nil {
		return err
	}
	_, err := backoff.Retry(ctx, func() (any, error) {
		return nil, r.runFetch(ctx, 1, commit+"\n", "http.lowSpeedTime=60")
	}, backoff.WithBackOff(NewBackoff(200*time.Millisecond)), backoff.WithMaxTries(2))
	switch err = backoff.LastError(err); {
	case err == nil:
		return nil
	case r.remote.GetToken == nil:
		return fmt.Errorf("afk has no credential for other servers, and could not fetch %s. %w", r.remote.URL, err)
	}
	return fmt.Errorf("afk could not fetch %s. If it is private, set `github-token` to a token that can read it. %w", r.remote.URL, err)
}

// resolveSubmoduleRemote returns the remote for an address in parent's .gitmodules.
// Only a repository on the same server gets the token; other servers are accessed over HTTPS.
func (parent Remote) resolveSubmoduleRemote(address string) (Remote, error) {
	parentURL, err := url.Parse(parent.URL)
	if err != nil {
		return Remote{}, err
	}
	relative := strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../")
	target := &url.URL{Scheme: parentURL.Scheme, Host: parentURL.Host, Path: path.Join(parentURL.Path, address)}
	if !relative {
		if target, err = ParseRemoteURL(address); err != nil {
			return Remote{}, err
		}
	}
	isHTTP := target.Scheme == "https" || target.Scheme == "http"
	if target.Host == parentURL.Host || !isHTTP && target.Hostname() == parentURL.Hostname() {
		target.Scheme, target.Host = parentURL.Scheme, parentURL.Host
		if parent.GetToken == nil {
			return Remote{URL: target.String()}, nil
		}
		name, ok := ParseRepositoryName(target)
		if target.Path = "/" + name + ".git"; !ok {
			return Remote{}, errors.New("its URL is on this server, but its path is not OWNER/NAME")
		}
		return Remote{URL: target.String(), GetToken: parent.GetToken, InvalidateToken: parent.InvalidateToken}, nil
	}
	if target.Scheme != "https" {
		target.Scheme, target.Host = "https", strings.TrimSuffix(target.Host, ":"+target.Port())
	}
	return Remote{URL: target.String()}, nil
}
