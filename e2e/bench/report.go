package main

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"
)

// hardware describes the machine, as far as it tells.
func hardware(ctx context.Context) string {
	text := fmt.Sprintf("%s %s/%s, %d cores", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if info, err := cpu.InfoWithContext(ctx); err == nil && len(info) > 0 {
		text += " of " + info[0].ModelName
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		text += fmt.Sprintf(", %.1f GiB", float64(memory.Total)/(1<<30))
	}
	if busy, err := load.AvgWithContext(ctx); err == nil {
		text += fmt.Sprintf(", load %.1f at the start", busy.Load1)
	}
	if took, err := fsyncTime(); err == nil {
		text += fmt.Sprintf("; an fsync in %s takes %s ms", os.TempDir(), number(took))
	}
	return text
}

// fsyncTime is the median, in milliseconds, of appending 4 KiB and syncing, where the stores will lie.
func fsyncTime() (float64, error) {
	file, err := os.CreateTemp("", "sluice-fsync-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return medianTime(100, func() error {
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return err
		}
		return file.Sync()
	})
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func printList(w io.Writer, rows []row) error {
	table := newTable(w)
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.name, r.label, r.target)
	}
	return table.Flush()
}

// withRange is a value, followed by the least and the most of its rounds if those differ.
func withRange(value float64, rounds []float64) string {
	least, most := number(slices.Min(rounds)), number(slices.Max(rounds))
	if least == most {
		return number(value)
	}
	return fmt.Sprintf("%s (%s–%s)", number(value), least, most)
}

func (t *trial) summary(u unit) string { return withRange(t.median(u), t.values(u)) }

// printReport gives each figure's median and range: first by trial, and then by row.
func printReport(w io.Writer, trials []*trial, rows []row) error {
	table := newTable(w)
	fmt.Fprintln(table, "\nTRIAL\tMEDIAN (RANGE)\tALSO")
	for _, t := range inTurn(trials, 0) {
		if why := t.absence(); why != "" {
			fmt.Fprintf(table, "%s\t\t%s\n", t.name, why)
			continue
		}
		var parts []string
		for _, f := range t.results[0] {
			parts = append(parts, t.summary(f.unit)+" "+string(f.unit))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", t.name, parts[0], strings.Join(parts[1:], "; "))
	}
	fmt.Fprintln(table, "\nROW\tWORK\tRESULT (RANGE)\tµS OF CPU EACH\tTARGET\t")
	for _, r := range rows {
		if why := r.absence(); why != "" {
			fmt.Fprintf(table, "%s\t%s\t\t\t%s\t%s\n", r.name, r.label, r.target, why)
			continue
		}
		in := r.unit
		if r.over != nil {
			in = "times"
		}
		var cpu []string
		for _, t := range []*trial{r.of, r.over} {
			if t != nil && !math.IsNaN(t.median(cpuEach)) {
				cpu = append(cpu, number(t.median(cpuEach)))
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s %s\t%s\t%s\t%s\n", r.name, r.label, withRange(r.value(), r.rounds()), in,
			strings.Join(cpu, " against "), r.target, r.target.verdict(r.value()))
	}
	return table.Flush()
}

// chart draws the rows that compare two rates, each as a pair of bars on a scale of its own.
func chart(rows []row) []byte {
	const width, margin, barsAt, longest, rowHeight, barHeight = 900, 16, 440, 260, 42, 14
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.over == nil || r.unit != perSecond || r.absence() != "" })
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">`+"\n",
		width, margin+len(rows)*rowHeight)
	svg.WriteString(`<title>Messages a second</title><rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i, r := range rows {
		top := margin + i*rowHeight
		result := withRange(r.value(), r.rounds()) + " times"
		if r.target.set {
			result += "; the goal is " + number(r.target.bound)
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text><text x="%[1]d" y="%[4]d" font-weight="bold">%s</text>`+"\n",
			margin, top+11, html.EscapeString(r.label), top+27, result)
		most := max(r.of.median(r.unit), r.over.median(r.unit))
		bar := func(t *trial, y int, colour string) {
			length := longest * t.median(r.unit) / most
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
				barsAt, y, length, barHeight, colour, barsAt+length+6, y+11, figures{{t.median(r.unit), r.unit}})
		}
		bar(r.of, top, "#0969da")
		bar(r.over, top+2+barHeight, "#afb8c1")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
