package records

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// endOfFileMark is what Windows' copy command puts after the files that it joins.
const endOfFileMark = "\x1a"

var (
	// textFormula is how exports make a spreadsheet keep a number's leading zeros or plus: ="007".
	textFormula = regexp.MustCompile(`^="([^"]*)"$`)
	// markedAsText is what follows an apostrophe that only marks a cell as text: the start of a formula, or a number.
	// One that has a closing apostrophe is a quotation.
	markedAsText = regexp.MustCompile(`(?s)^([-+=@]([^'](.*[^'])?)?|\d{3}[\d ().-]*|0\d+)$`)
	// phone starts as no amount does, so that the spaces in 1 000 000 are left alone.
	phone = regexp.MustCompile(`^[+(0][\d ()+.-]{6,}$`)
	// phoneSpacing undoes what phones put in a number to keep it on one line.
	phoneSpacing = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2011", "-")
)

// cleanCell removes what spreadsheets, phones and mail programs add around a value.
func cleanCell(cell string) string {
	cell = trimHidden(norm.NFC.String(strings.TrimSpace(strings.TrimSuffix(cell, endOfFileMark))))
	switch {
	case strings.HasPrefix(cell, `="`):
		cell = trimHidden(textFormula.ReplaceAllString(cell, "$1"))
	case strings.HasPrefix(cell, "'"):
		rest := trimHidden(cell[1:])
		if unquoted := strings.TrimSuffix(rest, "'"); contact.MatchString(unquoted) {
			cell = unquoted
		} else if markedAsText.MatchString(rest) {
			cell = rest
		}
	}
	if !isASCII(cell) {
		if spaced := phoneSpacing.Replace(cell); phone.MatchString(spaced) {
			return spaced
		}
	}
	return cell
}

// trimHidden drops the invisible marks around a value. In text that runs right to left they may be meant, and stay.
func trimHidden(cell string) string {
	if isASCII(cell) || strings.ContainsFunc(cell, isRightToLeft) {
		return cell
	}
	return strings.TrimFunc(cell, func(r rune) bool { return isHiddenMark(r) || unicode.IsSpace(r) })
}

// isHiddenMark is true of marks of direction, and of spaces with no width.
func isHiddenMark(r rune) bool {
	return r >= utf8.RuneSelf && (r == '\u200b' || r == '\u2060' || r == byteOrderMark || unicode.Is(unicode.Bidi_Control, r))
}

func isRightToLeft(r rune) bool {
	return unicode.IsLetter(r) && unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana)
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
