// Package suggest finds the name that someone probably meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/sluice/sluice/internal/display"
)

// Nearest returns the valid name most like word, and whether it is so alike
// that word is probably a typo for it.
func Nearest(word string, valid []string) (name string, alike bool) {
	word = strings.ToLower(display.Printable(word, 64))
	best := 0
	for _, v := range valid {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(v))
		if len(word) > 2 && len(v) > 2 && (strings.Contains(v, word) || strings.Contains(word, v)) {
			distance = min(distance, 2)
		}
		if name == "" || distance < best {
			name, best = v, distance
		}
	}
	return name, name != "" && best <= max(2, len(word)/3)
}

// Hint ends a reason by pointing to the valid names.
func Hint(word string, valid []string) string {
	const maxListed = 16
	name, alike := Nearest(word, valid)
	switch {
	case len(valid) == 0:
		return "there are none"
	case alike:
		return fmt.Sprintf("did you mean %q?", name)
	case len(valid) == 1 || len(valid) > maxListed:
		return fmt.Sprintf("the nearest is %q", name)
	}
	return fmt.Sprintf("the nearest is %q, of: %s", name, strings.Join(valid, ", "))
}
