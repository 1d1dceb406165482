package task

import (
	"context"
	"errors"
	"slices"

	"github.com/afk/afk/issues"
)

// Error gives a task's error a kind, by which afk recognises the same failure on other tasks.
type Error struct {
	Kind  FailureKind
	Cause error
}

func (e Error) Error() string { return e.Cause.Error() }
func (e Error) Unwrap() error { return e.Cause }

// GlobalError is an error that every task would have, such as invalid settings or a machine that cannot run the agent.
type GlobalError struct{ Cause error }

func (e GlobalError) Error() string { return e.Cause.Error() }
func (e GlobalError) Unwrap() error { return e.Cause }

// MarkGlobal wraps err in a GlobalError, unless it is nil.
func MarkGlobal(err error) error {
	if err == nil {
		return nil
	}
	return GlobalError{err}
}

// IsTaskError reports whether err belongs to its task, as every error does that is not known to be global.
func IsTaskError(err error) bool {
	globalErrors := []error{issues.ErrAccessDenied, issues.ErrRateLimited, issues.ErrPullsForbidden, context.Canceled}
	return err != nil && !errors.As(err, &GlobalError{}) && !slices.ContainsFunc(globalErrors, func(target error) bool { return errors.Is(err, target) })
}

// FailureKind is the origin of a task's error.
type FailureKind string

// The kinds of failure.
const (
	FailureModel      FailureKind = "model"
	FailureAgent      FailureKind = "agent"
	FailurePush       FailureKind = "push"
	FailureRequest    FailureKind = "request" // GitHub rejected an API request
	FailureOther      FailureKind = "other"
	FailureMergeQueue FailureKind = "merge-queue" // only a delay, which never counts as an error
)

// ClassifyFailure returns the kind of a task's error.
func ClassifyFailure(err error) FailureKind {
	classified, hasKind := errors.AsType[Error](err)
	switch {
	case hasKind && classified.Kind != "":
		return classified.Kind
	case errors.As(err, &ExplainedError{}):
		return FailurePush
	case errors.Is(err, issues.ErrInvalidRequest), errors.Is(err, issues.ErrNotFound):
		return FailureRequest
	}
	return FailureOther
}

// ExplainedError pairs an error with a remedy. A comment shows Explanation as afk's text and quotes Cause.
type ExplainedError struct {
	Explanation string
	Cause       error
}

func (e ExplainedError) Error() string { return e.Explanation + "\n" + e.Cause.Error() }
func (e ExplainedError) Unwrap() error { return e.Cause }
