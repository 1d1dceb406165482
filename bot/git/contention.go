package git

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const maxContentionDelay = 20 * time.Second

// ContentionBackoff counts consecutive push conflicts on one ref.
type ContentionBackoff int

// WaitAfterConflict sleeps for a random delay that grows with each conflict. The delay is a
// multiple of pushDuration, so it adapts to network latency. The first conflict has
// no delay: it only shows that the ref has moved since the last fetch.
func (b *ContentionBackoff) WaitAfterConflict(ctx context.Context, pushDuration time.Duration) {
	if *b++; *b > 1 {
		WaitForBackoff(ctx, backoff.NewConstantBackOff(rand.N(min(pushDuration<<min(*b+1, 5), maxContentionDelay)+1)))
	}
}
