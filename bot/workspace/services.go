package workspace

import (
	"context"
	"fmt"
	"slices"

	"github.com/afk/afk/bot/service"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// resolvedServices is the result of Sandbox.ResolveServices for one set of declarations.
type resolvedServices struct {
	key      string
	running  []service.Service
	deferred []task.DeferredStep
}

// DeferredServices returns the services that CI declares and afk cannot start.
func (w *Manager) DeferredServices() []task.DeferredStep { return slices.Clone(w.services.deferred) }

// resolveServices selects the services of later checkouts. It runs none of the repository's code, so a change cannot affect the result.
func (w *Manager) resolveServices(ctx context.Context, declared []service.Declaration) error {
	key := fmt.Sprint(declared)
	if w.services.key == key {
		return nil
	}
	running, unavailable, err := w.Sandbox.ResolveServices(ctx, declared)
	if err != nil {
		return err
	}
	w.services = resolvedServices{key: key, running: running}
	for _, s := range running {
		w.Console.Logf("Each checkout gets its own service `%s`.", text.CollapseWhitespace(s.Name))
	}
	for _, s := range unavailable {
		name, reason := s.Job+": service "+s.Name, text.CollapseWhitespace(w.Console.Redact(s.Reason))
		w.Console.Logf("Left to CI: %s: %s", text.CollapseWhitespace(name), reason)
		w.services.deferred = append(w.services.deferred, task.DeferredStep{Name: name, Reason: text.Truncate(reason, 300)})
	}
	return nil
}
