package app_test

import (
	"os/exec"
	"strings"
	"testing"
)

// cores decide without I/O. The linter sees only what a package imports itself, and this sees the rest.
var cores = []string{
	"internal/calendar", "internal/config", "internal/config/configdiff", "internal/config/configfile",
	"internal/oncall", "internal/render", "internal/sla",
	"services/dispatcher/internal/breaker", "services/dispatcher/internal/pacer",
	"services/dispatcher/internal/queue", "services/dispatcher/internal/route",
	"services/escalator/internal/ladder",
}

func TestCoresDoNotDependOnNATS(t *testing.T) {
	args := []string{"list", "-f", `{{.ImportPath}} {{join .Deps " "}}`}
	for _, core := range cores {
		args = append(args, "../"+core)
	}
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		if core, deps, _ := strings.Cut(line, " "); strings.Contains(deps, "github.com/nats-io/") {
			t.Errorf("%s depends on NATS: `go list -deps` on each of its imports shows through which", core)
		}
	}
}
