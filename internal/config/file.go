package config

import (
	"fmt"
	"io"
	"os"
)

const maxSecretBytes = 64 << 10

// ReadFile reads a file, refusing one of more than limit bytes.
func ReadFile(path string, limit Size) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err == nil && Size(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %s", path, limit)
	}
	return data, err
}
