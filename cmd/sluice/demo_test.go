package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/demo"
)

func TestInTheDemoEveryPromiseIsKeptAndNothingIsLeftBehind(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	var story strings.Builder
	checks, err := demo.Run(t.Context(), demo.Options{Out: &story, Beat: 200 * time.Millisecond, Serve: serveDemo})
	if err != nil {
		t.Fatalf("%v\n%s", err, &story)
	}
	scenes := map[string]bool{}
	for _, check := range checks {
		if scenes[check.Scene] = true; !check.Kept {
			t.Errorf("broken: %s\n%s", check.Promise, &story)
		}
	}
	if left, _ := os.ReadDir(temp); len(scenes) != 5 || len(left) > 0 {
		t.Errorf("%d scenes were checked, and %v is left behind", len(scenes), left)
	}
}
