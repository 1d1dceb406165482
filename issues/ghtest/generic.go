package ghtest

import (
	"fmt"
	"slices"
)

func mustSucceed[T any](v T, err error) T {
	panicOnError(err)
	return v
}

func panicOnError(err error) {
	if err != nil {
		panic(fmt.Errorf("ghtest: %w", err))
	}
}

func mapSlice[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, v := range list {
		out[i] = f(v)
	}
	return out
}

func filterSlice[T any](list []T, predicate func(T) bool) (out []T) {
	for _, v := range list {
		if predicate(v) {
			out = append(out, v)
		}
	}
	return out
}

func findFirst[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

func reverseCopy[T any](list []T) []T {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}

func ifElse[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}

func derefOrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func appendUnique[T comparable](list, extra []T) []T {
	for _, v := range extra {
		if !slices.Contains(list, v) {
			list = append(list, v)
		}
	}
	return list
}
