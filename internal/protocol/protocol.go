// Package protocol holds what only Sluice's own services say to each other: the logs and their subjects, which shard
// holds what, and the queries that a shard's owner answers. It does no I/O. What users see is in package wire.
package protocol

import (
	"github.com/sluice/sluice/pkg/wire"
)

// Query is a question that the owner of a shard answers, in JSON, on [QuerySubject].
type Query[Req, Resp any] struct {
	Service wire.Service
	Op      string
	// Consistent has the owner first read up to a marker, so that the answer reflects all that was accepted.
	Consistent bool
}

// None is a request or answer with nothing in it.
type None struct{}
