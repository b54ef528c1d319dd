package sluicetest_test

import (
	"context"
	"io"
	"log"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"
)

// t stands in for a test's in the examples, which have none.
var t = new(exampleT)

func TestMain(m *testing.M) { goleak.VerifyTestMain(thenCleanUp{m}) }

type thenCleanUp struct{ *testing.M }

func (m thenCleanUp) Run() int {
	status := m.M.Run()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	return status
}

type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Output() io.Writer                 { return os.Stderr }
func (*exampleT) Fatal(args ...any)                 { log.Panic(args...) }
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleT) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (e *exampleT) Cleanup(cleanup func())          { e.cleanups = append(e.cleanups, cleanup) }

func (e *exampleT) TempDir() string {
	folder, err := os.MkdirTemp("", "sluicetest-")
	must(e, err)
	e.Cleanup(func() { os.RemoveAll(folder) })
	return folder
}
