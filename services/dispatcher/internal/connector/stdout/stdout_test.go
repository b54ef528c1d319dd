package stdout

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestMain(m *testing.M) { ct.Main(m) }

func TestStdoutPrintsOneInertLine(t *testing.T) {
	var out strings.Builder
	c := ct.Open(t, New, config.Route{}, config.Connector{Stdout: &config.Stdout{}}, connector.Options{Stdout: &out})
	ct.Expect(t, c, ct.Request("a\x1b[2J\n", "{\r\n  \"text\": \"é \\u001b \x7f \u009b \u202e\"\n}"), connector.Delivered)
	want := `{"route":"r","to":"a\u001b[2J\n","id":"m0","payload":{"text":"é \u001b \u007f \u009b \u202e"}}` + "\n"
	if out.String() != want {
		t.Errorf(" got %q\nwant %q", out.String(), want)
	}
}
