package records

import (
	"bytes"
	"io"
	"strings"
)

// endsLinesWithCR reports whether the start of a file has classic Mac line ends, which Excel writes as "CSV (Macintosh)". Such
// a file may still have an LF within quotes or at its end. A CR before a separator does not count: it is what remains when
// a column is added to lines that end in CRLF.
func endsLinesWithCR(start []byte) bool {
	if bytes.IndexByte(start, '\r') < 0 {
		return false
	}
	crs, lfs, inQuotes := 0, 0, false
	for i, c := range start {
		switch {
		case c == '"':
			inQuotes = !inQuotes
		case inQuotes:
		case c == '\n' && crs == 0:
			return false
		case c == '\n':
			lfs++
		case c == '\r' && i+1 < len(start) && !strings.ContainsRune("\r\n"+separators, rune(start[i+1])):
			crs++
		}
	}
	return crs >= lfs
}

// lfReader gives an LF for each CR or CRLF.
type lfReader struct {
	in      io.Reader
	afterCR bool
}

func (r *lfReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	kept := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !r.afterCR {
			kept = append(kept, c)
		}
		r.afterCR = c == '\r'
	}
	return len(kept), err
}
