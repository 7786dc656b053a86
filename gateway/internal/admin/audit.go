package admin

import (
	"context"
	"errors"
	"strconv"

	"github.com/mcpgateway/mcp-gateway/internal/audit"
)

const defaultAuditLines, maxAuditLines = 100, 100_000

// Audit answers questions about the audit trail.
type Audit struct{ trail *audit.Trail }

// Find returns the newest lines that an actor may see, the newest first. An admin sees all lines, and others their own.
func (o Audit) Find(ctx context.Context, actor Actor, q audit.Query) ([]audit.Line, error) {
	if !actor.Admin {
		q.Subject, q.Source = actor.Name, actor.Source
	}
	return o.trail.Find(ctx, q)
}

// ParseAuditQuery reads a query from named parameters. param returns "" for one that is not given.
func ParseAuditQuery(param func(name string) string) (audit.Query, error) {
	q := audit.Query{
		Subject: param("subject"),
		Server:  param("server"),
		Tool:    param("tool"),
		Event:   param("event"),
		Limit:   defaultAuditLines,
	}
	var err error
	if limit := param("limit"); limit != "" {
		q.Limit, err = strconv.Atoi(limit)
		if err != nil || q.Limit < 1 || q.Limit > maxAuditLines {
			return q, errors.New("limit must be a number from 1 to " + strconv.Itoa(maxAuditLines))
		}
	}
	if since := param("since"); since != "" {
		q.Since, err = audit.ParseSince(since)
	}
	return q, err
}
