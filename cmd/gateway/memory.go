package main

import (
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/memory"
)

// logMemoryLimit says which limit the process follows, if any.
func (p *process) logMemoryLimit(cfg *config.Config) {
	if p.cgroupErr != nil {
		p.log.Warn("the cgroup's memory limit cannot be read; set GOMEMLIMIT if there is one", "cause", p.cgroupErr)
	}
	limit := memory.Limit()
	if limit == memory.NoLimit {
		return
	}
	budget := int64(cfg.Limits.BufferedBytes)
	p.log.Info("following the memory limit", "gomemlimit", limit, "buffered_bytes", budget)
	if budget > limit/2 {
		p.log.Warn("limits.buffered_bytes is more than half of the memory limit, so large messages can exhaust it",
			"default", memory.DefaultBudget(limit))
	}
}
