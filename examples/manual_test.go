// Package examples checks that the manual shows the programs in its folders as they are.
package examples

import (
	"bytes"
	"os"
	"testing"
)

func TestTheManualShowsTheCodeThatIsTested(t *testing.T) {
	for file, page := range map[string]string{
		"outagetest/sluice.yaml":    "../docs/testing.md",
		"outagetest/outage_test.go": "../docs/testing.md",
		"send/main.go":              "../docs/client.md",
	} {
		code, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if text, err := os.ReadFile(page); err != nil || !bytes.Contains(text, code) {
			t.Errorf("%s does not show %s as it is: %v", page, file, err)
		}
	}
}
