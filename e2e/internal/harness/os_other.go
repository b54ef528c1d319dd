//go:build !linux

package harness

import (
	"net"
	"syscall"
	"time"
)

func childAttributes(_, _ int) *syscall.SysProcAttr { return nil }

func peakRSS(int) (int64, error) { return 0, nil }

func askForStamps(_, _ string, _ syscall.RawConn) error { return nil }

func readStamped(c *net.TCPConn, b []byte) (int, time.Time, error) {
	n, err := c.Read(b)
	return n, time.Now(), err
}
