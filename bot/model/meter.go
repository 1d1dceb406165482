package model

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// outageThreshold is the number of consecutive failed requests that counts as an outage.
const outageThreshold = 3

// A Meter accumulates the cost of model requests and records provider errors.
// It is safe for concurrent use.
type Meter struct {
	// BeforeRequest, if set before the first request, can delay or reject each one.
	BeforeRequest func(context.Context) error

	mu                  sync.Mutex
	limitUSD            float64
	spentUSD            float64
	consecutiveFailures int
	failingSince        time.Time
	succeeded           bool
	providerErr         error
	terminalErr         error // ended the retries; no later request is sent
}

// NewMeter returns a meter that rejects new requests once limitUSD is spent;
// requests in flight still complete. A zero limit rejects all requests.
func NewMeter(limitUSD float64) *Meter { return &Meter{limitUSD: limitUSD} }

// SpentUSD returns the total cost at list prices.
func (m *Meter) SpentUSD() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.spentUSD
}

// IsExhausted reports whether the limit has been reached.
func (m *Meter) IsExhausted() bool { return m.SpentUSD() >= m.limitUSD }

// ProviderError returns the error that makes the model unusable, or nil.
// A successful request clears it, unless the retries were exhausted.
func (m *Meter) ProviderError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.terminalErr, m.providerErr)
}

func (m *Meter) addCost(usd float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spentUSD += usd
}

func (m *Meter) recordSuccess() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.consecutiveFailures, m.providerErr, m.succeeded = 0, nil, true
}

// recordFailure returns the time since the first of the consecutive failures.
func (m *Meter) recordFailure(e *providerError) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.consecutiveFailures++; m.consecutiveFailures == 1 {
		m.failingSince = time.Now()
	}
	if e.isFinal || m.consecutiveFailures >= outageThreshold {
		m.providerErr = e.toScopedError()
	}
	return time.Since(m.failingSince)
}

func (m *Meter) recordTerminalError(f *providerError) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.terminalErr = f.toScopedError()
}

func (m *Meter) getTerminalError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.terminalErr
}

func (m *Meter) hasSucceeded() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.succeeded
}

// LimitUSD returns the limit given to NewMeter.
func (m *Meter) LimitUSD() float64 { return m.limitUSD }
