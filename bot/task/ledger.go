package task

import (
	"fmt"
	"slices"
	"time"
)

// Ledger is the state that all jobs in a repository share. Its JSON is a stored format.
type Ledger struct {
	Leases    map[Key]LeaseRecord   `json:"claims,omitempty"`
	PullSlots []Key                 `json:"seats,omitempty"`    // tasks whose pull request is open or in progress
	Charges   []Charge              `json:"spent,omitempty"`    // over the last 24 hours
	Failures  map[Key]FailureRecord `json:"failures,omitempty"` // since any task last concluded an iteration

	// SavedBases has the base of each task's saved ref as of its last lease, so that runs find those of tasks outside the queue.
	SavedBases map[Key]BaseCommit `json:"savedBases,omitempty"`
}

// LeaseRecord is one job's exclusive lock on a task.
type LeaseRecord struct {
	ID         string      `json:"id"`
	Run        WorkflowRun `json:"run"`
	AcquiredAt time.Time   `json:"taken,omitzero"`
	ExpiresAt  time.Time   `json:"expires"`
	// BudgetUSD is reserved by a lease that runs the agent. Only such leases count against max-parallel.
	BudgetUSD float64 `json:"budgetUSD,omitempty"`
}

// ToWaitStep returns the step for a task whose lease another job holds.
func (r LeaseRecord) ToWaitStep() Wait {
	if r.Run.ID == 0 {
		return Wait{"a run outside Actions is working on it; its lease expires at " + r.ExpiresAt.UTC().Format("15:04 UTC")}
	}
	return Wait{fmt.Sprintf("run %d is working on it", r.Run.ID)}
}

// Charge is the cost of one iteration.
type Charge struct {
	At  time.Time `json:"at"`
	USD float64   `json:"usd"`
}

// Limits are the options that apply across all jobs.
type Limits struct {
	MaxParallel, MaxOpenPulls int
	IterationUSD, DailyUSD    float64
}

// DeductPriorCost returns the limits for j's latest iteration, which gets the remainder of its task's budget.
func (l Limits) DeductPriorCost(j Journal) Limits {
	if it := j.LatestIteration(); it != nil {
		l.IterationUSD -= it.PriorCostUSD
	}
	return l
}

// LimitError describes the limit that prevents work from starting.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// RemoveExpired removes charges older than 24 hours, and releases
// each lease that has expired or whose run is in endedRuns.
func (l *Ledger) RemoveExpired(now time.Time, endedRuns map[WorkflowRun]bool, readJournal func(Key) Journal) {
	for key, lease := range l.Leases {
		if now.After(lease.ExpiresAt) {
			l.ReleaseLease(lease.ExpiresAt, readJournal(key))
		} else if endedRuns[lease.Run] {
			l.ReleaseLease(now, readJournal(key))
		}
	}
	l.removeExpiredFailures(now)
	l.Charges = slices.DeleteFunc(l.Charges, func(s Charge) bool { return now.Sub(s.At) > 24*time.Hour })
}

// ReleaseLease removes the lease on j.Task and charges the iteration's cost.
// If j has no iteration for the lease, it charges the whole reserved budget.
func (l *Ledger) ReleaseLease(at time.Time, j Journal) {
	lease := l.Leases[j.Task]
	costUSD := lease.BudgetUSD
	if it := j.LatestIteration(); it != nil && it.ID == lease.ID {
		costUSD = it.ComputeChargeUSD(lease.BudgetUSD)
	}
	if costUSD > 0 {
		l.Charges = append(l.Charges, Charge{at, costUSD})
	}
	l.updateFailures(j, lease)
	l.UpdateSavedBase(j)
	delete(l.Leases, j.Task)
}

// SetPullSlot sets whether the task counts against max-open-prs.
func (l *Ledger) SetPullSlot(key Key, occupied bool) {
	l.PullSlots = slices.DeleteFunc(l.PullSlots, func(k Key) bool { return k == key })
	if occupied {
		l.PullSlots = append(l.PullSlots, key)
	}
}

// ComputeBudget returns the USD budget for a new iteration of the task, or a LimitError. It reserves nothing.
func (l Ledger) ComputeBudget(key Key, limits Limits) (float64, error) {
	activeCount, usedUSD := 0, 0.0
	for _, lease := range l.Leases {
		if lease.BudgetUSD > 0 {
			activeCount++
			usedUSD += lease.BudgetUSD
		}
	}
	for _, charge := range l.Charges {
		usedUSD += charge.USD
	}
	maxUSD := min(limits.IterationUSD, limits.DailyUSD)
	budgetUSD := min(maxUSD, limits.DailyUSD-usedUSD)
	switch {
	case activeCount >= limits.MaxParallel:
		return 0, LimitError(fmt.Sprintf("max-parallel is %d, and that many tasks are in progress", limits.MaxParallel))
	case len(l.PullSlots) >= limits.MaxOpenPulls && !slices.Contains(l.PullSlots, key):
		return 0, LimitError(fmt.Sprintf("max-open-prs is %d, and that many pull requests are open or in progress", limits.MaxOpenPulls))
	case budgetUSD < maxUSD/4: // too small to complete an iteration
		return 0, LimitError(fmt.Sprintf("daily-budget-usd is %g, and $%.2f of it is spent or reserved", limits.DailyUSD, usedUSD))
	}
	return budgetUSD, nil
}
