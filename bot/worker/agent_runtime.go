package worker

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

// agentRuntime is an agent's session and its checkout.
type agentRuntime struct {
	session      *agent.Session
	checkout     *workspace.Checkout
	console      *console.Console
	setupFailure task.Feedback // zero if setup passed
}

// startAgent opens a session on a new checkout of spec, and runs setup in it.
func (r attemptRunner) startAgent(ctx context.Context, j task.Journal, config agent.SessionConfig, spec git.CheckoutSpec) (*agentRuntime, error) {
	config.Model, config.OnProgress, config.SearchEpisodes = r.env.model, r.console.LogUntrusted, r.formatMatchingEpisodes
	session, err := agent.OpenSession(r.env.agent, r.repository.NewPath("agent"), config)
	if err != nil {
		return nil, err
	}
	runtime := &agentRuntime{session: session, console: r.console}
	spec.Branch, spec.BaseBranch, spec.MergeBase = j.Branch, j.BaseBranch, r.input.Start.MergeBase
	if runtime.checkout, err = r.env.validator.Workspace.CreateCheckout(ctx, spec, slices.Concat(session.ListMounts(), r.env.imageDirs)...); err == nil {
		err = runtime.runSetup(ctx, spec.Capturable)
	}
	if err != nil {
		runtime.Close()
		return nil, err
	}
	return runtime, nil
}

// formatMatchingEpisodes answers `afk agent recall`.
func (r attemptRunner) formatMatchingEpisodes(query string) string {
	var episodes []index.Episode
	if r.input.Memory != nil {
		episodes, _ = r.input.Memory.Search(index.Query{Text: query, Now: journal.Now()}) // a corrupt memory has no results
	}
	return prompt.FormatEpisodesSection(episodes)
}

func (a *agentRuntime) runSetup(ctx context.Context, recordChanges bool) error {
	failures, err := a.checkout.RunSetup(ctx)
	if len(failures) > 0 {
		failed := failures[0]
		a.setupFailure = task.Feedback{Kind: task.FeedbackCheckFailure, Subject: task.UntrustedText(failed.Command), Text: failed.Output}
	}
	if err != nil || !recordChanges {
		return err
	}
	return a.checkout.RecordSetupChanges(ctx)
}

// runTurn redacts both the message and the result, which is valid even with an error.
func (a *agentRuntime) runTurn(ctx context.Context, message string) (agent.TurnResult, error) {
	turn, err := a.session.RunTurn(ctx, a.checkout.Instance, a.console.KnownSecrets.Redact(message), a.checkout.BuildEnv()...)
	if ctx.Err() == nil { // the machine cannot run the agent
		err = task.MarkGlobal(err)
	}
	return a.console.RedactFields(turn), err
}

func (a *agentRuntime) Close() {
	a.session.Close()
	if a.checkout != nil {
		a.checkout.Remove()
	}
}
