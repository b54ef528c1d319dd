package topics

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

func TestAWhenCannotKeepThePublisherWaiting(t *testing.T) {
	event := &wire.Message{Topic: "t", Payload: []byte(`{"type": "last", "list": [` + strings.Repeat("1,", 19) + `1]}`)}
	long := Subscriber{when: compileWhen(`{{or ` + strings.Repeat(`(eq .payload.type "other") `, 100) + `(eq .payload.type "last")}}`)}
	if wants, err := long.Wants(event); !wants || err != nil {
		t.Errorf("a hundred comparisons: %v, %v", wants, err)
	}
	loops := Subscriber{when: compileWhen(strings.Repeat(`{{range $.payload.list}}`, 4) + strings.Repeat(`{{end}}`, 4))}
	if _, err := loops.Wants(event); !errors.Is(err, render.ErrTooSlow) {
		t.Errorf("160,000 rounds of a loop: %v", err)
	}
}
