package configcheck_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config/configfile"
)

func TestPatternsAreBoundedAsTheyCompile(t *testing.T) {
	for _, tc := range []struct {
		pattern string
		rules   int
		says    string
	}{
		{`"code":.{0,200}[a-z]+`, 64, ""},
		{strings.Repeat(".{1000}", 146), 1, "outcomes[0].body_matches"},
		{"(.{30}){30}", 64, "written out"},
		{"(", 1, "missing closing )"},
	} {
		rules := strings.Repeat(fmt.Sprintf(`,{"body_matches":%q,"then":"dead"}`, tc.pattern), tc.rules)[1:]
		_, err := configfile.ParseRoute("r", []byte(`{"connectors":[{"name":"c","http":{"url":"https://a.example","outcomes":[`+rules+`]}}]}`))
		if (err == nil) != (tc.says == "") || !strings.Contains(fmt.Sprint(err), tc.says) {
			t.Errorf("%d of %.30q: %v", tc.rules, tc.pattern, err)
		}
	}
}
