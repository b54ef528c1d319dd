package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/wire"
)

// contentFlags say what a message carries, beside a payload that is given as text.
type contentFlags struct {
	path, contentType string
	headers           []string
}

func (f *contentFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.path, "payload-file", "", "take the payload's bytes from this `file`; - is standard input")
	flags.StringVar(&f.contentType, "content-type", "", "the payload's `type`; it is then sent byte for byte")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a `header` as 'Name: value', which is sent on if the route forwards it; may be repeated")
}

// describe sets m's content type and headers.
func (f contentFlags) describe(m *wire.Message) error {
	m.ContentType = strings.TrimSpace(f.contentType)
	for _, line := range f.headers {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return misuse("--header takes a name, a colon and a value, as in 'X-Request-Id: 17'")
		}
		if strings.EqualFold(name, "Content-Type") {
			return misuse("give the payload's type with --content-type")
		}
		m.Headers = append(m.Headers, wire.Header{Name: name, Value: strings.TrimSpace(value)})
	}
	return nil
}

// setPayload gives m, which has been described, its payload: that of --payload-file, or else arg.
func setPayload(c *cli, m *wire.Message, f contentFlags, arg string, asText bool) (err error) {
	switch {
	case f.path != "" && m.ContentType == "":
		return misuse("say what the bytes of --payload-file are with --content-type, such as application/json or %s", wire.BytesType)
	case asText && m.ContentType != "":
		return misuse("--text makes the payload a JSON string, so it takes no --content-type")
	case f.path != "":
		m.Payload, err = readPayloadFile(c, f.path)
	case m.ContentType != "":
		m.Payload = []byte(arg)
	default:
		m.Payload, err = readPayload(arg, asText)
	}
	if err != nil {
		return err
	}
	if err := m.CheckPayload(); err != nil {
		return misuseError{err}
	}
	return nil
}

func readPayloadFile(c *cli, path string) ([]byte, error) {
	in, name, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	data, err := io.ReadAll(io.LimitReader(in, wire.MaxPayload+1))
	if len(data) > wire.MaxPayload {
		return nil, misuse("%s is larger than a payload may be, which is %d KiB", name, wire.MaxPayload>>10)
	}
	return data, err
}
