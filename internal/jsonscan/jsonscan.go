// Package jsonscan finds where a JSON value ends, in text that may hold several or be broken. It does not judge
// the value: that is left to a parser, which can then name the fault. It imports nothing.
package jsonscan

// ValueEnd returns the offset past the value that starts at data[start], which is not white space.
//
// If the value is not closed, end is where the search stopped: at a line break in a string, at a bracket where no
// value may start, which is probably the next value's, or at the end of data. A number or a word ends at white space,
// a comma or ], so it is not closed if data ends first.
func ValueEnd(data []byte, start int) (end int, closed bool) {
	switch data[start] {
	case '{', '[':
		return bracketEnd(data, start)
	case '"':
		if end, closed = closingQuote(data, start); closed {
			end++
		}
		return end, closed
	}
	for end = start; end < len(data); end++ {
		if c := data[end]; IsSpace(c) || c == ',' || c == ']' {
			return end, true
		}
	}
	return end, false
}

// IsSpace reports whether c is white space in JSON.
func IsSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func bracketEnd(data []byte, start int) (end int, closed bool) {
	depth, last := 0, byte(':')
	for i := start; i < len(data); i++ {
		switch data[i] {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			if i, closed = closingQuote(data, i); !closed {
				return i, false
			}
		case '{', '[':
			if last != ':' && last != ',' && last != '[' {
				return i, false
			}
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1, true
			}
		}
		last = data[i]
	}
	return len(data), false
}

// closingQuote returns the offset of the quote that closes the one at start, or else of the line's end.
func closingQuote(data []byte, start int) (at int, found bool) {
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i, true
		case '\n':
			return i, false
		case '\\':
			if i+1 < len(data) && data[i+1] != '\n' {
				i++
			}
		}
	}
	return len(data), false
}
