package main

import (
	"os"
	"path/filepath"
	"testing"
)

// Windows PowerShell's > writes UTF-16.
func TestARoutesFileMayBeUTF16(t *testing.T) {
	path := filepath.Join(t.TempDir(), "route.json")
	if err := os.WriteFile(path, []byte("\xff\xfe{\x00}\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := readSettings(newCLI(os.Stdin, os.Stdout, os.Stderr), path); err != nil || string(got) != "{}" {
		t.Errorf("got %q, %v", got, err)
	}
}
