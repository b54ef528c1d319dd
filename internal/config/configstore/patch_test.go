package configstore

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

// FuzzPatchRoute holds that a patch leaves the original alone, gives a route that can be stored or an error without
// the route's secrets, and changes nothing when it is applied again.
func FuzzPatchRoute(f *testing.F) {
	const original = `{"rate": "5/s", "on_end": "app", "connectors": [
		{"name": "a", "http": {"url": "https://h.example/SECRET", "headers": {"Key": "SECRET"}, "json": {"n": null, "to": "{{.to}}"}}},
		{"name": "b", "standby": true, "stdout": {}}]}`
	for _, patch := range []string{
		`{}`, `{"rate": null, "ttl": "1h"}`, `{"on_end": {"states": ["dead"]}}`, `{"connectors": [{"name": "c", "stdout": {}}]}`,
		`{"connectors": {"a": {"http": {"headers": {"Key": null}, "json": {"m": [null]}}}, "b": null, "c": {"stdout": {}}}}`,
	} {
		f.Add(patch)
	}
	f.Fuzz(func(t *testing.T, patch string) {
		route := ct.Must(configfile.ParseRoute("r", []byte(original)))
		before := string(config.Encode(route).JSON())
		patched, err := PatchRoute("r", route, []byte(patch))
		if string(config.Encode(route).JSON()) != before {
			t.Error("the original changed")
		}
		if err != nil {
			if _, ok := errors.AsType[*configcheck.Error](err); !ok || !strings.Contains(patch, "SECRET") && strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v", err)
			}
			return
		}
		if _, err := encodeEntry(patched, true); err != nil || !patched.FromAPI {
			t.Errorf("%s cannot be stored as the API's: %v", patched.Redacted(), err)
		}
		if gjson.Get(patch, "connectors").IsObject() && strings.Contains(patch, "name") {
			return // a connector that it renames is not there the second time
		}
		if again, err := PatchRoute("r", patched, []byte(patch)); err != nil || len(configdiff.ChangedFields(patched, again)) > 0 {
			t.Errorf("applied again, it gives %s, %v", again.Redacted(), err)
		}
	})
}
