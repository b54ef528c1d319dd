package smtpout

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"net/mail"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
)

const (
	// maxAddresses bounds cc and bcc together, and reply_to. With `to`, it is the 100 recipients that every relay must take.
	maxAddresses   = 99
	maxHeaders     = 64
	maxAttachments = 64
	// maxName bounds a file's name and type, in bytes, so that their header lines stay within 998 once encoded.
	maxName = 255
	// maxWord bounds a header's name, and each stretch of its value without a space, at which a line could be folded.
	maxWord = 990
)

// extras are the parts of a mail that one message cannot share with others in a digest.
type extras struct {
	cc, bcc, replyTo []*mail.Address
	headers          []header
	attachments      []attachment
}

type header struct{ name, value string }

type attachment struct {
	filename, contentType string
	data                  []byte
}

// isEmpty reports whether a field says nothing. An empty cell of a CSV is an empty string.
func isEmpty(field gjson.Result) bool {
	if field.Type == gjson.JSON {
		return len(strings.TrimSpace(field.Raw[1:])) == 1
	}
	return body.IsBlank(field.String())
}

func hasExtras(fields map[string]gjson.Result) bool {
	return slices.ContainsFunc([]string{"cc", "bcc", "reply_to", "headers", "attachments"}, func(name string) bool { return !isEmpty(fields[name]) })
}

// readExtras reads a payload's fields. An error names the one that is wrong.
func readExtras(fields map[string]gjson.Result) (x extras, err error) {
	read := func(name string, parse func(gjson.Result) error) {
		if err != nil || isEmpty(fields[name]) {
			return
		}
		err = parse(fields[name])
		if err != nil {
			err = fmt.Errorf(".payload.%s: %w", name, err)
		}
	}
	read("cc", func(v gjson.Result) error { return readAddresses(&x.cc, v, maxAddresses) })
	read("bcc", func(v gjson.Result) error { return readAddresses(&x.bcc, v, maxAddresses-len(x.cc)) })
	read("reply_to", func(v gjson.Result) error { return readAddresses(&x.replyTo, v, maxAddresses) })
	read("headers", x.readHeaders)
	read("attachments", x.readAttachments)
	return x, err
}

// readAddresses reads a list of texts, or one, each with addresses between commas.
func readAddresses(into *[]*mail.Address, field gjson.Result, room int) error {
	for _, item := range field.Array() {
		if isEmpty(item) {
			continue
		}
		list, err := mail.ParseAddressList(item.Str)
		if err != nil {
			return fmt.Errorf("%.100s is not an address, or addresses between commas: %w", item.Raw, err)
		}
		if len(*into)+len(list) > room {
			return fmt.Errorf("too many addresses: a mail takes %d beside its recipient", maxAddresses)
		}
		for _, addr := range list {
			addr, err = normalize(addr)
			if err != nil {
				return err
			}
			*into = append(*into, addr)
		}
	}
	return nil
}

var (
	headerName = regexp.MustCompile(`^[!-9;-~]{1,76}$`)
	// ownHeader matches the headers that hold an address, or that Sluice or MIME sets.
	ownHeader = regexp.MustCompile(`(?i)^(from|sender|b?cc|(.*-)?to|return-path|resent-.*|message-id|date|subject|mime-version|content-.*)$`)
)

func (x *extras) readHeaders(field gjson.Result) error {
	if !field.IsObject() {
		return errors.New("must be an object of names and values")
	}
	for key, value := range field.ForEach {
		h := header{key.Str, display.OneLine(value.String())}
		switch {
		case len(x.headers) == maxHeaders:
			return fmt.Errorf("a mail takes at most %d", maxHeaders)
		case !headerName.MatchString(h.name):
			return fmt.Errorf("%.100q is not a header's name", h.name)
		case ownHeader.MatchString(h.name) && !strings.EqualFold(h.name, "In-Reply-To"):
			return fmt.Errorf("%s cannot be set here: it holds an address, or Sluice sets it", h.name)
		case slices.ContainsFunc(x.headers, func(other header) bool { return strings.EqualFold(other.name, h.name) }):
			return fmt.Errorf("%s appears twice", h.name)
		case value.Type == gjson.JSON:
			return fmt.Errorf("%s must be text", h.name)
		case slices.ContainsFunc(strings.Split(h.value, " "), func(word string) bool { return len(word) > maxWord }):
			return fmt.Errorf("%s has more than %d bytes without a space, too many for a line", h.name, maxWord)
		case h.value != "":
			x.headers = append(x.headers, h)
		}
	}
	return nil
}

func (x *extras) readAttachments(field gjson.Result) error {
	items := field.Array()
	if len(items) > maxAttachments {
		return fmt.Errorf("a mail takes at most %d", maxAttachments)
	}
	for i, item := range items {
		a, err := readAttachment(item)
		if err != nil {
			return fmt.Errorf("attachment %d: %w", i+1, err)
		}
		x.attachments = append(x.attachments, a)
	}
	return nil
}

// pathSeparators are replaced in a file's name, so that it cannot name a folder where it is saved.
var pathSeparators = strings.NewReplacer("/", "_", `\`, "_")

func readAttachment(item gjson.Result) (a attachment, err error) {
	a.filename = pathSeparators.Replace(display.OneLine(item.Get("filename").Str))
	encoded := item.Get("content_base64")
	if !item.IsObject() || a.filename == "" || encoded.Type != gjson.String {
		return a, errors.New("must be an object with filename and content_base64")
	}
	a.data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded.Str, "=\r\n"))
	if err != nil {
		return a, fmt.Errorf("content_base64: %w", err)
	}
	given := cmp.Or(item.Get("content_type").String(), mime.TypeByExtension(filepath.Ext(a.filename)), "application/octet-stream")
	mediaType, params, err := mime.ParseMediaType(given)
	if err != nil || !strings.Contains(mediaType, "/") || strings.HasPrefix(mediaType, "multipart/") {
		return a, fmt.Errorf("content_type %.100q is not the type of a file, such as application/pdf", given)
	}
	a.contentType = mime.FormatMediaType(mediaType, params)
	if max(len(a.filename), len(a.contentType)) > maxName {
		return a, fmt.Errorf("filename and content_type are at most %d bytes each", maxName)
	}
	return a, nil
}
