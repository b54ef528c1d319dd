package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
)

const (
	nanoseconds unit = "ns each"
	allocations unit = "allocations each"
)

var benchmarkLine = regexp.MustCompile(`([\d.]+) ns/op\s+\d+ B/op\s+(\d+) allocs/op`)

// putTake runs one case of delayq's own Go benchmark.
func putTake(name string) measurement {
	return func(ctx context.Context, _ *system) (figures, error) {
		out, err := exec.CommandContext(ctx, "go", "test", "-run", "^$", "-bench", "^BenchmarkPutTake$/^"+name+"$", "-benchtime", "1000000x",
			"github.com/sluice/sluice/pkg/delayq").CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("go test: %w\n%s", err, out)
		}
		match := benchmarkLine.FindSubmatch(out)
		if match == nil {
			return nil, fmt.Errorf("go test printed no result:\n%s", out)
		}
		got := figures{{unit: nanoseconds}, {unit: allocations}}
		for i := range got {
			if got[i].value, err = strconv.ParseFloat(string(match[i+1]), 64); err != nil {
				return nil, err
			}
		}
		return got, nil
	}
}
