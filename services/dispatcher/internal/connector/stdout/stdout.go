// Package stdout is the stdout connector: it prints each request as one line of JSON.
package stdout

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
)

// printing keeps the lines of all stdout connectors whole.
var printing sync.Mutex

type stdoutConnector struct{ spec *connector.Spec }

// New returns the connector of a config's stdout section.
func New(s *connector.Spec) connector.Connector { return &stdoutConnector{s} }

func (c *stdoutConnector) Send(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	dry := c.spec.Describe(r)
	var line []byte
	if out, ok := body.Fit(c.spec, r, func(messages []connector.Message) (size int, err error) {
		line, err = c.line(r.To, messages)
		return len(line), err
	}); !ok {
		return out
	}
	if dry != nil {
		dry.Method, dry.URL, dry.Body = "PRINT", "stdout:", string(line)
		return c.spec.SendDry(ctx, g, dry, classifyDry)
	}
	if err := connector.Pass(ctx, g); err != nil {
		return connector.Failure(connector.NotSent, err, connector.NoSecrets)
	}
	printing.Lock()
	_, err := c.spec.Stdout.Write(append(line, '\n'))
	printing.Unlock()
	g.Wrote()
	if err != nil {
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	return connector.Outcome{Kind: connector.Delivered}
}

// classifyDry takes a dry run's failure for the only one that this connector has: its output cannot be written.
func classifyDry(a connector.Answer) connector.Outcome {
	if a.Succeeded() {
		return connector.Outcome{Kind: connector.Delivered}
	}
	return connector.Failure(connector.Fault, errors.New("standard output cannot be written"), connector.NoSecrets)
}

func (c *stdoutConnector) line(to string, messages []connector.Message) ([]byte, error) {
	object := body.AppendEnvelope(nil, c.spec, to, messages)
	var compact bytes.Buffer
	if err := json.Compact(&compact, object); err != nil {
		return nil, fmt.Errorf("the payload is not JSON: %w", err)
	}
	return display.EscapeJSON(compact.Bytes()), nil
}

func (*stdoutConnector) Close() {}
