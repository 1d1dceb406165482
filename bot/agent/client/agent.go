// Package client implements the two commands that run inside the sandbox:
// `afk agent`, which the agent calls, and `afk hook`, which its CLI calls. Both
// only convert their input into calls; afk validates those outside the sandbox.
package client

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/task"
)

// NewAgentCommand returns the `afk agent` command.
func NewAgentCommand(send rpc.Sender) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Report to afk from the agent that it runs",
		Long: "Report to afk from the agent that it runs.\n\n" +
			"Plan first, and end with done, ask or give-up. Any one text may be -, to read it from standard input.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, spec := range listSubcommands() {
		cmd.AddCommand(spec.newCommand(send))
	}
	return cmd
}

// A subcommandSpec defines one subcommand of `afk agent`.
type subcommandSpec struct {
	use, short string
	takesText  bool
	// declareFlags declares the flags, and returns a function that builds the call after they are parsed.
	declareFlags func(*pflag.FlagSet) callBuilder
}

type callBuilder func(text []string) rpc.Call

func listSubcommands() []subcommandSpec {
	return []subcommandSpec{
		{"plan --goal T --criterion T... --approach T --task T... [--recall ID]...", "Submit your plan", false, declarePlanFlags},
		{"decide --question T --decision T --rationale T [--assumption T]... --confidence high|medium|low",
			"Record a decision made without maintainer input", false, declareDecideFlags},
		{"finding --severity critical|high|medium|low [--file PATH [--line N]] TEXT", "Report a defect", true, declareFindingFlags},
		{"recall QUERY", "Search past attempts in this repository", true, declareRecallFlags},
		{"reply ID TEXT", "Reply to one feedback item", true, declareReplyFlags},
		{"ask [--option T]... QUESTION", "End the turn with a question for a maintainer", true, declareAskFlags},
		{"done --summary T [--title T] [--remaining T] [--critique T] [--evidence T]...", "End the turn and submit the changes", false, declareDoneFlags},
		{"give-up --critique T", "End the turn without a solution", false, declareGiveUpFlags},
	}
}

func (spec subcommandSpec) newCommand(send rpc.Sender) *cobra.Command {
	cmd := &cobra.Command{Use: spec.use, Short: spec.short, DisableFlagParsing: true, DisableFlagsInUseLine: true, SilenceUsage: true}
	build := spec.declareFlags(cmd.Flags())
	cmd.Flags().SortFlags = false
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, err := parseArgs(cmd.Flags(), args, spec.takesText, cmd.InOrStdin())
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		}
		if err != nil {
			return fmt.Errorf("%w\nusage: afk agent %s", err, spec.use)
		}
		response, err := send(build(text))
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), response)
		}
		return err
	}
	return cmd
}

func declarePlanFlags(f *pflag.FlagSet) callBuilder {
	var p task.Plan
	declareTextFlag(f, &p.Goal, "goal", "what will be true when the work is done")
	criteria := f.StringArray("criterion", nil, "an acceptance criterion that a reviewer can check")
	declareTextFlag(f, &p.Approach, "approach", "how you will reach the goal")
	tasks := f.StringArray("task", nil, "a step of the work")
	f.StringArrayVar(&p.EpisodeIDs, "recall", nil, "the ID of a past episode that you used")
	return func([]string) rpc.Call {
		p.Criteria, p.Tasks = toUntrustedTexts(*criteria), toUntrustedTexts(*tasks)
		return rpc.Call{Plan: &p}
	}
}

func declareDecideFlags(f *pflag.FlagSet) callBuilder {
	var d task.Decision
	declareTextFlag(f, &d.Question, "question", "what had to be decided")
	declareTextFlag(f, &d.Decision, "decision", "what you chose")
	declareTextFlag(f, &d.Rationale, "rationale", "why")
	assumptions := f.StringArray("assumption", nil, "something that you assumed")
	f.StringVar((*string)(&d.Confidence), "confidence", "", "high, medium or low")
	return func([]string) rpc.Call {
		d.Assumptions = toUntrustedTexts(*assumptions)
		return rpc.Call{Decision: &d}
	}
}

func declareFindingFlags(f *pflag.FlagSet) callBuilder {
	var finding task.Finding
	f.StringVar((*string)(&finding.Severity), "severity", "", "critical, high, medium or low; critical and high return the change for remediation")
	declareTextFlag(f, &finding.File, "file", "the file's path, relative to the checkout root")
	f.IntVar(&finding.Line, "line", 0, "the line in that file")
	return func(text []string) rpc.Call {
		finding.Text = joinArgs(text)
		return rpc.Call{Finding: &finding}
	}
}

func declareRecallFlags(*pflag.FlagSet) callBuilder {
	return func(text []string) rpc.Call { return rpc.Call{SearchQuery: new(joinArgs(text))} }
}

func declareReplyFlags(*pflag.FlagSet) callBuilder {
	return func(text []string) rpc.Call {
		if len(text) == 0 {
			return rpc.Call{Reply: &rpc.Reply{}}
		}
		return rpc.Call{Reply: &rpc.Reply{ID: text[0], Text: joinArgs(text[1:])}}
	}
}

func declareAskFlags(f *pflag.FlagSet) callBuilder {
	options := f.StringArray("option", nil, "a possible answer; give your own choice first")
	return func(text []string) rpc.Call {
		return rpc.Call{FinalCall: &task.FinalCall{Kind: task.FinalCallAsk, Question: joinArgs(text), Options: toUntrustedTexts(*options)}}
	}
}

func declareDoneFlags(f *pflag.FlagSet) callBuilder {
	finalCall := task.FinalCall{Kind: task.FinalCallDone}
	declareTextFlag(f, &finalCall.Summary, "summary", "what changed, and why")
	declareTextFlag(f, &finalCall.Title, "title", "the pull request's title")
	declareTextFlag(f, &finalCall.RemainingWork, "remaining", "the remaining work; this marks the work partial")
	declareTextFlag(f, &finalCall.Critique, "critique", "what the next agent here should know")
	evidence := f.StringArray("evidence", nil, "evidence that a criterion is met; one for each, in the plan's order")
	return func([]string) rpc.Call {
		finalCall.Evidence = toUntrustedTexts(*evidence)
		return rpc.Call{FinalCall: &finalCall}
	}
}

func declareGiveUpFlags(f *pflag.FlagSet) callBuilder {
	finalCall := task.FinalCall{Kind: task.FinalCallGiveUp}
	declareTextFlag(f, &finalCall.Critique, "critique", "what went wrong, and what to do differently")
	return func([]string) rpc.Call { return rpc.Call{FinalCall: &finalCall} }
}

func declareTextFlag(f *pflag.FlagSet, target *task.UntrustedText, name, usage string) {
	f.StringVar((*string)(target), name, "", usage)
}

func toUntrustedTexts(list []string) []task.UntrustedText {
	var texts []task.UntrustedText
	for _, s := range list {
		texts = append(texts, task.UntrustedText(s))
	}
	return texts
}

func joinArgs(text []string) task.UntrustedText { return task.UntrustedText(strings.Join(text, " ")) }
