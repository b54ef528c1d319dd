package ingest

import (
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/services/ingest/internal/source"
)

// Part is how far each source had been read. Ingest stores nothing else.
func Part() transfer.Part { return source.Part() }
