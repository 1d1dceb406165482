package main

import (
	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/fixture"
)

const (
	issueTitle = "Splitting a bill loses a cent"
	issueBody  = "`split(1000, 3)` gives three shares of 333, so the restaurant is a cent short. The shares must add up to the bill."
)

// newModelScript returns the commands that the scripted model makes the agent CLI run.
func newModelScript() func(modeltest.Request) modeltest.Step {
	return modeltest.NewRoleScript(fixture.ReviewPromptMarker, []modeltest.Step{
		modeltest.ShellStep(`cat split.js split.test.js`),
		modeltest.ShellStep(`afk agent plan --goal 'Shares add up to the bill' \
  --criterion 'The shares of any bill add up to it' --criterion 'No two shares differ by more than a cent' \
  --approach 'Round each share down, then hand out the leftover cents one by one' \
  --task 'Fix split' --task 'Test uneven bills'`),
		modeltest.ShellStep(`afk agent decide --question 'Who pays the leftover cents?' --decision 'The first people in the list' \
  --rationale 'Neither the issue nor the README says, and this is the simplest rule that gives the same answer each time' \
  --assumption 'Callers do not mind who pays a cent more' --confidence medium`),
		modeltest.ShellStep(`cat >split.js <<'END'
// Splits a bill, in cents, into one share for each person.
export function split(cents, people) {
  const share = Math.floor(cents / people);
  const leftover = cents - share * people;
  return Array.from({ length: people }, (_, i) => share + (i < leftover ? 1 : 0));
}
END
cat >uneven.test.js <<'END'
import assert from "node:assert/strict";
import test from "node:test";
import { split } from "./split.js";

test("leftover cents go to the first people", () => {
  assert.deepEqual(split(1000, 3), [334, 333, 333]);
  assert.deepEqual(split(1001, 3), [334, 334, 333]);
});
END`),
		modeltest.ShellStep(`npm test`),
		modeltest.ShellStep(`afk agent done --title 'Hand out leftover cents when splitting a bill' \
  --summary 'split rounded every share alike, so uneven bills gained or lost cents. It now rounds down and gives each leftover cent to one person.' \
  --evidence 'uneven.test.js splits 1000 and 1001 three ways' --evidence 'Each share is the floor, or one cent more'`),
	}, []modeltest.Step{
		modeltest.ShellStep(`cat split.js`),
		modeltest.ShellStep(`afk agent finding --severity low --file split.js --line 3 'With no people it returns no shares and no error, as it did before.'`),
		modeltest.ShellStep(`afk agent done --summary 'Both criteria are met, and nothing unrelated changed.'`),
	})
}
