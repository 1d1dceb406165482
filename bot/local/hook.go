package local

import (
	"bytes"
	"cmp"
	_ "embed" // the reporting instructions
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/agent/client"
	"github.com/afk/afk/bot/policy"
)

//go:embed reporting.md
var reportingInstructions string

// HandleHook handles a Claude Code hook event. Without the marker it writes no output.
func (c Clone) HandleHook(event string, stdin io.Reader, stdout io.Writer, home string) error {
	if !c.hasMarker() {
		return c.removeGuardIfUnused() // the marker may have been removed manually
	}
	active := false
	err := c.updateState(func(st *workTreeState) error {
		mode, err := c.readMode()
		if err != nil || mode == modeOff {
			return err
		}
		c.ensureFlow(st, mode)
		switch {
		case mode == modeComplete && st.Flow.hasEnded():
			return c.removeMarker()
		case mode == modeComplete:
			return c.finishFlow(st, statusCompleted, mode)
		case event == "UserPromptSubmit":
			st.Flow.BlockedStopCount = 0
		}
		active = true
		_, err = c.addMarkerToGitignore()
		return errors.Join(err, c.installGuard())
	})
	if err != nil || !active {
		return err // grant no permission unless the guard is installed
	}
	execContext := policy.ExecutionContext{Root: c.Root, Home: home, AllowPush: true, DefaultBranch: c.getDefaultBranch()}
	switch event {
	case "UserPromptSubmit":
		_, err := io.WriteString(stdout, "Autonomous mode is on: no user is available to answer you.\n\n"+reportingInstructions)
		return err
	case "PermissionRequest":
		return answerPermissionRequest(stdin, stdout, execContext)
	}
	return client.HandleHook(event, stdin, stdout, c.HandleCall, execContext)
}

type permissionRequest struct {
	Tool  string          `json:"tool_name"`
	Input json.RawMessage `json:"tool_input"`
}

func answerPermissionRequest(stdin io.Reader, stdout io.Writer, execContext policy.ExecutionContext) error {
	var input bytes.Buffer
	_, denial := client.CheckToolCall(io.TeeReader(stdin, &input), execContext)
	request := decodeOrZero[permissionRequest](input.Bytes())
	decision := map[string]any{"behavior": "allow"}
	if denial = cmp.Or(denial, request.checkRequiresHuman()); denial != nil {
		decision = map[string]any{"behavior": "deny", "message": denial.Error()}
	} else if request.Tool == "ExitPlanMode" {
		decision["updatedInput"] = request.Input // otherwise Claude Code still waits for the user
	}
	return json.NewEncoder(stdout).Encode(map[string]any{"hookSpecificOutput": map[string]any{
		"hookEventName": "PermissionRequest", "decision": decision,
	}})
}

// checkRequiresHuman returns an error for a request that only the user can grant.
func (r permissionRequest) checkRequiresHuman() error {
	file := decodeOrZero[string](decodeOrZero[map[string]json.RawMessage](r.Input)["file_path"])
	file = strings.ToLower(filepath.Clean("/" + file))
	switch {
	case r.Tool == "AskUserQuestion":
		return errors.New("no user is available to answer. Choose a reasonable default and record it with `afk agent decide`, or end with `afk agent ask`")
	case r.Tool != "Edit" && r.Tool != "Write":
	case slices.Contains(strings.Split(file, "/"), ".git"), strings.Contains(file, "/.claude/settings."):
		return errors.New("only the user may change files in .git or Claude Code's settings. Continue without this change, or end with `afk agent ask`")
	}
	return nil
}
