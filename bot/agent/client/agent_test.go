package client

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/task"
)

// runAgentCommand runs `afk agent` with the "|"-separated arguments in line.
func runAgentCommand(line string) (sent *rpc.Call, output string, err error) {
	cmd := NewAgentCommand(func(c rpc.Call) (string, error) { sent = &c; return "ok", nil })
	var out strings.Builder
	cmd.SetArgs(strings.Split(line, "|"))
	cmd.SetIn(strings.NewReader("from stdin"))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err = cmd.Execute()
	return sent, out.String(), err
}

type textList = []task.UntrustedText

func TestAgentCommandBuildsCallFromArgs(t *testing.T) {
	query := task.UntrustedText("--no-verify")
	for line, expected := range map[string]rpc.Call{
		"plan|--goal|g|--criterion|a, b|--criterion=c|d|--approach|-x|--task|t|--recall|e1": {
			Plan: &task.Plan{Goal: "g", Criteria: textList{"a, b", "c", "d"}, Approach: "-x", Tasks: textList{"t"}, EpisodeIDs: []string{"e1"}}},
		`decide|--question|--force or not?|--decision|--force|--rationale|--help|--assumption|"a",b|--confidence|HIGH`: {
			Decision: &task.Decision{Question: "--force or not?", Decision: "--force", Rationale: "--help", Assumptions: textList{`"a",b`}, Confidence: "HIGH"}},
		"finding|--severity|low|--file|a.go|--line|3|- a list item": {Finding: &task.Finding{Severity: "low", File: "a.go", Line: 3, Text: "- a list item"}},
		"finding|--file is ignored|--severity=high":                 {Finding: &task.Finding{Severity: "high", Text: "--file is ignored"}},
		"finding|--|--severity|is|wrong":                            {Finding: &task.Finding{Text: "--severity is wrong"}},
		"recall|--no-verify":                                        {SearchQuery: &query},
		"reply|r1|-1|is|right":                                      {Reply: &rpc.Reply{ID: "r1", Text: "-1 is right"}},
		"reply":                                                     {Reply: &rpc.Reply{}},
		"ask|--option|a|--option|b|which|one?":                      {FinalCall: &task.FinalCall{Kind: task.FinalCallAsk, Question: "which one?", Options: textList{"a", "b"}}},
		"give-up|--critique|c":                                      {FinalCall: &task.FinalCall{Kind: task.FinalCallGiveUp, Critique: "c"}},
		"done|--summary|-|--title|t|--remaining|a|--remaining|b|--critique|c|--evidence|e|f": {
			FinalCall: &task.FinalCall{Kind: task.FinalCallDone, Summary: "from stdin", Title: "t", RemainingWork: "a\nb", Critique: "c", Evidence: textList{"e", "f"}}},
	} {
		got, output, err := runAgentCommand(line)
		if diff := cmp.Diff(&expected, got); err != nil || output != "ok\n" || diff != "" {
			t.Errorf("%s: %v, printed %q\n%s", line, err, output, diff)
		}
	}
}

func TestAgentCommandRejectsInvalidArgs(t *testing.T) {
	for line, expected := range map[string]string{
		"done|--synopsis|s":                 "unknown flag --synopsis",
		"done|--summary":                    "--summary needs a value",
		"done|--summary|--title|t":          "--summary needs a value",
		"done|--summary|two|words":          "quote text",
		"done|--summary|-|--title|-":        "only one text",
		"finding|--serverity|high|text":     "unknown flag --serverity",
		"finding|--line|three|--file|a|bad": "--line",
		"finish":                            "unknown command",
	} {
		if sent, _, err := runAgentCommand(line); sent != nil || err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: sent %v, error %v; expected no call and an error containing %q", line, sent, err, expected)
		}
	}
}

func TestAgentCommandHelpSendsNoCall(t *testing.T) {
	if sent, output, err := runAgentCommand("done|--summary|s|--help"); sent != nil || err != nil || !strings.Contains(output, "--evidence") {
		t.Errorf("sent %v, error %v, output %q; expected only the help text", sent, err, output)
	}
}

func FuzzAgentCommandPreservesText(f *testing.F) {
	for _, seed := range []string{"- x", "--a b", "a,b", `"`, "-1", "--x=y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = runAgentCommand("plan|" + text) // must not panic
		if strings.Contains(text, "|") || text == "-" || text == "--critique" {
			return
		}
		if sent, _, err := runAgentCommand("give-up|--critique|" + text); err != nil || string(sent.FinalCall.Critique) != text {
			t.Errorf("--critique %q sent %+v, %v; expected the text unchanged", text, sent, err)
		}
	})
}
