package policy

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	maxSymlinkDepth = 40   // Linux's limit per path resolution
	maxPathBytes    = 1024 // PATH_MAX on macOS
)

// CheckSymlinks returns an error for each changed symlink that resolves outside the
// tree or into .git, directly or through other links, or that makes an unchanged
// link do so. links maps the path of every symlink in the tree to its target.
func CheckSymlinks(links map[string]string, changed []string) map[string]error {
	resolver := symlinkResolver{targets: links, linkByNormalizedPath: map[string]string{}}
	names := slices.Sorted(maps.Keys(links))
	for _, name := range names {
		resolver.linkByNormalizedPath[normalizePath(name)] = name
	}
	isChanged := map[string]bool{}
	for _, name := range changed {
		isChanged[name] = true
	}
	rejected := map[string]error{}
	for _, name := range names {
		chain, violation := resolver.resolveLink(name)
		if violation == "" {
			continue
		}
		const remedy = "Point it at a file in the repository by a relative path, or remove it"
		if isChanged[name] {
			rejected[name] = fmt.Errorf("the symlink %s %s. %s", name, violation, remedy)
			continue
		}
		for _, link := range chain {
			if isChanged[link] && rejected[link] == nil {
				rejected[link] = fmt.Errorf("through the symlink %s, %s %s. %s", link, name, violation, remedy)
			}
		}
	}
	return rejected
}

type symlinkResolver struct {
	targets              map[string]string
	linkByNormalizedPath map[string]string // for case-insensitive file systems
}

// resolveLink resolves link one component at a time, like the kernel: ".." after
// a symlink is relative to its target.
func (r symlinkResolver) resolveLink(link string) (chain []string, violation string) {
	current, remaining := path.Dir(link), []string{path.Base(link)}
	for len(remaining) > 0 {
		name := remaining[0]
		remaining = remaining[1:]
		next := path.Join(current, name)
		switch link, isLink := r.findLink(next); {
		case next == "..":
			return chain, "resolves outside the repository"
		case len(next) > maxPathBytes:
			return chain, "resolves to a path too long to check"
		case isGitDirectory(normalizePath(name)):
			return chain, "resolves into .git"
		case !isLink:
			current = next
		case len(chain) == maxSymlinkDepth:
			return chain, "forms a symlink loop"
		default:
			chain = append(chain, link)
			target := strings.ReplaceAll(r.targets[link], `\`, "/")
			if path.IsAbs(target) || strings.Index(target, ":/") == 1 {
				return chain, "resolves outside the repository"
			}
			remaining = append(strings.Split(target, "/"), remaining...)
		}
	}
	return chain, ""
}

func (r symlinkResolver) findLink(file string) (link string, ok bool) {
	if _, ok := r.targets[file]; ok {
		return file, true
	}
	link, ok = r.linkByNormalizedPath[normalizePath(file)]
	return link, ok
}
