package records

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	exponent   = regexp.MustCompile(`^[-+]?\d([.,]\d+[eE]\+?|[eE]\+)\d+$`)
	wholeFloat = regexp.MustCompile(`^\d{7,}\.0+$`)
	// formulaError matches #N/A, #REF!, #NAME? and their translations, and the #### of a narrow column. It leaves out channels, such as #ops.
	formulaError = regexp.MustCompile(`^#(N/[ABD]|NV|[¡¿]?\p{Lu}[\p{Lu}/0]+[!?]|##+)$`)
	// placeholders are what people, databases and data frames write where there is no value.
	placeholders = []string{"N/A", "n/a", "NULL", "null", "NaN", `\N`}
)

func isFormulaError(text string) bool {
	return strings.HasPrefix(text, "#") && formulaError.MatchString(text)
}

// checkIdentifier refuses a recipient, id or key that stands for a missing value, or that a spreadsheet has taken for a quantity.
func checkIdentifier(name, text string) error {
	switch {
	case isFormulaError(text) || slices.Contains(placeholders, text):
		return fmt.Errorf("%s is %.40q, which stands for a missing value; fill it in, or delete the record", name, text)
	case strings.ContainsAny(text, ".eE") && (exponent.MatchString(text) || wholeFloat.MatchString(text)):
		return fmt.Errorf("%s is %.40q: it was saved as a number, and may have lost digits; "+
			"format the column as text, fill it again from the original, and save it", name, text)
	}
	return nil
}
