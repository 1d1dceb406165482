package git

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// MaxAttempts limits the attempts of a fetch or push. Push conflicts do not count.
const MaxAttempts = 6

// NewBackoff returns an exponential backoff with jitter.
func NewBackoff(initialInterval time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: initialInterval, RandomizationFactor: 0.9, Multiplier: 2, MaxInterval: 2 * time.Second}
}

// WaitForBackoff sleeps for the next of delays, or until ctx is done.
func WaitForBackoff(ctx context.Context, delays backoff.BackOff) {
	select {
	case <-time.After(delays.NextBackOff()):
	case <-ctx.Done():
	}
}
