package task_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/task"
)

func TestComputeBudget(t *testing.T) {
	limits := task.Limits{MaxParallel: 2, MaxOpenPulls: 2, IterationUSD: 10, DailyUSD: 30}
	newCharges := func(usd float64) []task.Charge { return []task.Charge{{USD: usd}} }
	type leases = map[task.Key]task.LeaseRecord
	for name, c := range map[string]struct {
		ledger task.Ledger
		usd    float64
		limit  string
	}{
		"empty":                   {task.Ledger{}, 10, ""},
		"max-parallel reached":    {task.Ledger{Leases: leases{"2": {BudgetUSD: 1}, "3": {BudgetUSD: 1}}}, 0, "max-parallel is 2"},
		"maintenance lease":       {task.Ledger{Leases: leases{"2": {BudgetUSD: 1}, "3": {}}}, 10, ""},
		"max-open-prs reached":    {task.Ledger{PullSlots: []task.Key{"2", "3"}}, 0, "max-open-prs is 2"},
		"task has a pull slot":    {task.Ledger{PullSlots: []task.Key{"1", "2", "3"}}, 10, ""},
		"remaining daily budget":  {task.Ledger{Charges: newCharges(24)}, 6, ""},
		"a quarter of the budget": {task.Ledger{Charges: newCharges(27.5)}, 2.5, ""},
		"less than a quarter":     {task.Ledger{Charges: newCharges(28)}, 0, "daily-budget-usd is 30, and $28.00"},
		"reserved budget counts":  {task.Ledger{Charges: newCharges(20), Leases: leases{"2": {BudgetUSD: 10}}}, 0, "daily-budget-usd is 30, and $30.00"},
	} {
		usd, err := c.ledger.ComputeBudget("1", limits)
		if usd != c.usd || (err == nil) != (c.limit == "") || err != nil && !strings.HasPrefix(err.Error(), c.limit) {
			t.Errorf("ComputeBudget(%s) = %v, %v; expected %v, %q", name, usd, err, c.usd, c.limit)
		}
	}

	limits.DailyUSD = 1
	if usd, err := (task.Ledger{}).ComputeBudget("1", limits); usd != 1 {
		t.Errorf("ComputeBudget(DailyUSD=1, IterationUSD=10) = %v, %v; expected 1, nil", usd, err)
	}
}

func TestLedgerRemoveExpired(t *testing.T) {
	now := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	addHours := func(hours int) time.Time { return now.Add(time.Duration(hours) * time.Hour) }
	run := task.WorkflowRun{ID: 7, Attempt: 1}
	for name, c := range map[string]struct {
		lease   task.LeaseRecord
		live    bool
		charges []task.Charge
	}{
		"live":                   {task.LeaseRecord{ExpiresAt: addHours(1), BudgetUSD: 5}, true, nil},
		"expired":                {task.LeaseRecord{ExpiresAt: addHours(-1), BudgetUSD: 5}, false, []task.Charge{{At: addHours(-1), USD: 5}}},
		"expired yesterday":      {task.LeaseRecord{ExpiresAt: addHours(-25), BudgetUSD: 5}, false, nil},
		"its run ended":          {task.LeaseRecord{Run: run, ExpiresAt: addHours(1), BudgetUSD: 5}, false, []task.Charge{{At: now, USD: 5}}},
		"later run attempt":      {task.LeaseRecord{Run: task.WorkflowRun{ID: 7, Attempt: 2}, ExpiresAt: addHours(1)}, true, nil},
		"killed in maintenance":  {task.LeaseRecord{Run: run, ExpiresAt: addHours(1)}, false, nil},
		"killed while reporting": {task.LeaseRecord{ID: "done", Run: run, ExpiresAt: addHours(1), BudgetUSD: 5}, false, []task.Charge{{At: now, USD: 3}}},
	} {
		today := task.Charge{At: addHours(-23), USD: 2}
		ledger := task.Ledger{Leases: map[task.Key]task.LeaseRecord{"1": c.lease}, Charges: []task.Charge{{At: addHours(-25), USD: 1}, today}}

		ledger.RemoveExpired(now, map[task.WorkflowRun]bool{run: true}, func(key task.Key) task.Journal {
			return task.Journal{Task: key, Iterations: []task.Iteration{{ID: "done", Outcome: &task.Outcome{CostUSD: 3}}}}
		})

		if diff := cmp.Diff(append([]task.Charge{today}, c.charges...), ledger.Charges); diff != "" || (len(ledger.Leases) == 1) != c.live {
			t.Errorf("RemoveExpired(%s): leases = %v; expected live=%v. Charges (-expected +got):\n%s", name, ledger.Leases, c.live, diff)
		}
	}
}
