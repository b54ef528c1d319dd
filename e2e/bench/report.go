package main

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"os"
	"runtime"
	"slices"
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

func printReport(w io.Writer, trials []*trial, rows []row) error {
	table := newTable(w)
	fmt.Fprintln(table, "\nTRIAL\tMEDIAN\tRANGE\tALSO")
	for _, t := range inTurn(trials, 0) {
		if why := t.absence(); why != "" {
			fmt.Fprintf(table, "%s\t\t\t%s\n", t.name, why)
			continue
		}
		medians := slices.Clone(t.results[0])
		for i := range medians {
			medians[i].value = t.median(medians[i].unit)
		}
		runs := t.values(medians[0].unit)
		fmt.Fprintf(table, "%s\t%s\t%s to %s\t%s\n", t.name, medians[:1], number(slices.Min(runs)), number(slices.Max(runs)), medians[1:])
	}
	fmt.Fprintln(table, "\nROW\tWORK\tRESULT\tTARGET\t")
	for _, r := range rows {
		if why := r.absence(); why != "" {
			fmt.Fprintf(table, "%s\t%s\t\t%s\t%s\n", r.name, r.label, r.target, why)
			continue
		}
		result := number(r.value()) + " " + string(r.unit)
		if r.over != nil {
			result = number(r.value()) + " times"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.name, r.label, result, r.target, r.target.verdict(r.value()))
	}
	return table.Flush()
}

// chart draws the rows that are ratios, each as a pair of bars on a scale of its own.
func chart(rows []row) []byte {
	const width, margin, longest, rowHeight, barHeight = 860, 16, 420, 72, 16
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.over == nil || r.absence() != "" })
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n",
		width, margin+len(rows)*rowHeight)
	svg.WriteString(`<title>Benchmark ratios</title><rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i, r := range rows {
		top := margin + i*rowHeight
		heading := fmt.Sprintf("%s: %s times", r.label, number(r.value()))
		if r.target.set {
			heading += fmt.Sprintf(" (target: %s)", r.target)
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", margin, top+12, html.EscapeString(heading))
		most := max(r.of.median(r.unit), r.over.median(r.unit))
		bar := func(t *trial, y int, colour string) {
			length := longest * t.median(r.unit) / most
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
				margin, y, length, barHeight, colour, margin+length+6, y+13,
				html.EscapeString(fmt.Sprintf("%s: %s", t.name, figures{{t.median(r.unit), r.unit}})))
		}
		bar(r.of, top+20, "#0969da")
		bar(r.over, top+22+barHeight, "#afb8c1")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
