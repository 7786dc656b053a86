package auth

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/glob"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
)

// Limiter holds calls to the rate limits. Its zero value has none.
type Limiter struct {
	mu     sync.Mutex
	limits []*limit
}

type limit struct {
	config.RateLimit
	match   glob.Set
	buckets map[string]*rate.Limiter // by caller, or under "" for the whole gateway
}

// Configure sets the limits. One that is unchanged keeps its counts, so a reload refills nothing.
func (l *Limiter) Configure(settings []config.RateLimit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := map[string]*limit{}
	for _, kept := range l.limits {
		old[fmt.Sprint(kept.RateLimit)] = kept
	}
	l.limits = nil
	for _, entry := range settings {
		kept := old[fmt.Sprint(entry)]
		if delete(old, fmt.Sprint(entry)); kept == nil {
			kept = &limit{entry, glob.Stars(withPlainURIs(entry.Match)), map[string]*rate.Limiter{}}
		}
		l.limits = append(l.limits, kept)
	}
}

func (l *Limiter) matching(server string, kind relay.Kind, own string) (matched []*limit) {
	l.mu.Lock()
	limits := l.limits
	l.mu.Unlock()
	if len(limits) == 0 {
		return nil
	}
	targets := targetsOf(server, kind, own)
	for _, limit := range limits {
		if slices.ContainsFunc(targets, limit.match.Match) {
			matched = append(matched, limit)
		}
	}
	return matched
}

// Take counts a call against every limit that matches it, or against none if one refuses.
// paid is asked only if some limit matches, and says that the call was counted before.
func (l *Limiter) Take(caller *identity.Caller, server string, kind relay.Kind, own string, paid func() bool) error {
	limits := l.matching(server, kind, own)
	if limits == nil || paid() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	var buckets []*rate.Limiter
	var wait time.Duration
	for _, limit := range limits {
		key := ""
		if limit.Per == "user" {
			key = caller.ID()
		}
		if limit.buckets[key] == nil {
			limit.buckets[key] = rate.NewLimiter(rate.Limit(limit.PerSecond), limit.Burst)
		}
		buckets = append(buckets, limit.buckets[key])
		if short := 1 - limit.buckets[key].TokensAt(now); short > 0 {
			wait = max(wait, time.Duration(short/limit.PerSecond*float64(time.Second))+time.Millisecond)
		}
	}
	if wait > 0 {
		return fault.New(fault.RateLimited, "This call is over a rate limit. Nothing was sent. Retry in %s.", fault.Seconds(wait)).After(wait)
	}
	for _, bucket := range buckets {
		bucket.AllowN(now, 1)
	}
	return nil
}

// Sweep forgets the callers whose allowance is full again.
func (l *Limiter) Sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, limit := range l.limits {
		maps.DeleteFunc(limit.buckets, func(_ string, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(limit.Burst) })
	}
}
