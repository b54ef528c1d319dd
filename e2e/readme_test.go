package e2e

import (
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

func TestTheREADMEWorksAsWritten(t *testing.T) {
	t.Parallel()
	app := harness.Receive(t)
	page := readPage(t, "README.md", "https://app.example", app.URL)

	page.follow("Sluice")
	page.awaitLog(`"Hi"`, `"Hi over HTTP"`, `"Hi over NATS"`)

	page.follow("A first config")
	awaitBody(t, app, `{"order": 17}`)
}
