package main

import (
	"bytes"
	"context"
	"testing"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

func TestABatchThatIsTooLargeGoesInPartsAndInOrder(t *testing.T) {
	var stored []byte
	submit := func(_ context.Context, lines []byte) (wire.Accepted, error) {
		if len(lines) > len("a\nb\n") {
			return wire.Accepted{}, &wire.Problem{Code: wire.CodeTooLarge, Item: 1, Detail: "line 1: too large"}
		}
		stored = append(stored, lines...)
		return wire.Accepted{}, nil
	}
	accepted := 0
	batch := &records.Batch{Body: []byte("a\nb\nc\nd\ne\nlarge\nf\n"), Lines: []int{2, 3, 4, 5, 6, 8, 9}}
	err := submitInParts(t.Context(), "events.csv", batch, submit, func(n int) { accepted += n })
	if err == nil || err.Error() != "events.csv, line 8: too large" || accepted != 5 || !bytes.Equal(stored, []byte("a\nb\nc\nd\ne\n")) {
		t.Errorf("got %v, with %d accepted: %q", err, accepted, stored)
	}
}
