package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
)

func TestASecretFileLosesHiddenSpacesOrNamesItsFault(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	read := func(text string) (string, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return config.FromFile(path).Resolve()
	}
	if got, err := read("\u200bk3y\u200e\r\n"); got != "k3y" || err != nil {
		t.Errorf("a pasted key is %q, %v", got, err)
	}
	if _, err := read("k\x003\x00y\x00"); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("UTF-16 with no byte-order mark gives %v", err)
	}
}
