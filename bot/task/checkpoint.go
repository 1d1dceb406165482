package task

// Checkpoint is unpublished work: one commit on an iteration's start point, under its own ref.
type Checkpoint struct {
	Ref       string     `json:"ref"`
	Base      BaseCommit `json:"base"`
	Conflicts []string   `json:"conflicts,omitempty"` // paths that the agent must still resolve
}

// BaseCommit is the commit of a base branch that some work is built on. If the
// branch no longer contains it, the branch was force-pushed.
type BaseCommit struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

// SpendingMarginUSD is how much an iteration may spend before it must record its spending again.
const SpendingMarginUSD = 1

// Spending bounds the cost of an iteration that has no outcome.
type Spending struct {
	USD    float64 `json:"usd"`
	MaxUSD float64 `json:"maxUSD"` // no model request starts once this much is spent
}

// NewSpending returns the record of spentUSD, which allows SpendingMarginUSD more.
func NewSpending(spentUSD float64) *Spending {
	return &Spending{USD: spentUSD, MaxUSD: spentUSD + SpendingMarginUSD}
}

// ComputeChargeUSD returns the iteration's cost or, if it was killed, the most that it
// can have spent of reservedUSD, apart from model requests in flight.
func (it Iteration) ComputeChargeUSD(reservedUSD float64) float64 {
	switch {
	case it.Outcome != nil:
		return it.Outcome.CostUSD
	case it.Spending != nil:
		return max(it.Spending.USD, min(it.Spending.MaxUSD, reservedUSD))
	}
	return reservedUSD
}

// GetSavedRef returns the ref of the iteration's unpublished work, or "".
func (it Iteration) GetSavedRef() string { return it.GetSavedWork().Ref }

// GetSavedWork returns the iteration's unpublished work, or the zero value.
func (it Iteration) GetSavedWork() Checkpoint {
	switch {
	case it.Checkpoint != nil:
		return *it.Checkpoint
	case it.Outcome != nil && it.Outcome.SavedRef != "":
		return Checkpoint{Ref: it.Outcome.SavedRef, Base: it.Outcome.Base}
	}
	return Checkpoint{}
}

// FindSavedWork returns the unpublished work that the next iteration continues, or the zero value.
func (j Journal) FindSavedWork() Checkpoint {
	if it := findLast(j.ListUnfinishedIterations(), Iteration.hasRetainedWork); it != nil {
		return it.GetSavedWork()
	}
	return Checkpoint{}
}

// FindLiveSavedRef returns the only saved ref that is neither superseded, published nor discarded, or "".
func (j Journal) FindLiveSavedRef() string {
	if it := j.FindLiveSavedIteration(); it != nil {
		return it.GetSavedRef()
	}
	return ""
}

// FindLiveSavedIteration returns the iteration that has the ref of FindLiveSavedRef, or nil.
func (j Journal) FindLiveSavedIteration() *Iteration {
	it := findLast(j.Iterations, func(it Iteration) bool { return it.Resolution != nil || it.hasRetainedWork() })
	if it == nil || it.Resolution != nil || it.GetSavedRef() == "" {
		return nil
	}
	return it
}

// UpdateSavedBase sets or removes the entry of j's task in SavedBases.
func (l *Ledger) UpdateSavedBase(j Journal) {
	switch it := j.FindLiveSavedIteration(); {
	case len(j.Iterations) == 0: // the journal of an expired lease may not be fetched
	case it == nil || it.GetSavedWork().Base.Commit == "": // earlier releases did not record the base
		delete(l.SavedBases, j.Task)
	case l.SavedBases == nil:
		l.SavedBases = map[Key]BaseCommit{j.Task: it.GetSavedWork().Base}
	default:
		l.SavedBases[j.Task] = it.GetSavedWork().Base
	}
}

// FindBranchBase returns the base commit of afk's newest commit on the work branch, or the zero value.
func (j Journal) FindBranchBase() BaseCommit { return j.findLastPushedOutcome().Base }

// FindResumableAttempt returns the saved attempt whose agent finished the task described by
// inputDigest, so that only validation and publishing remain. It returns nil if an agent must run.
func (j Journal) FindResumableAttempt(inputDigest string) *Attempt {
	it := findLast(j.ListUnfinishedIterations(), Iteration.hasRetainedWork)
	if it == nil || it.GetSavedRef() == "" || it.InputDigest != inputDigest || it.Outcome != nil && it.Outcome.Status.RequiresHuman() {
		return nil
	}
	if attempt := it.LastAttempt(); attempt.IsComplete() && attempt.FailureReason == "" && len(attempt.RejectedFiles) == 0 {
		return &attempt
	}
	return nil
}
