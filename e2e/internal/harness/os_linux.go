package harness

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// childAttributes make a child die with this process, and run as that user unless it is 0.
func childAttributes(uid, gid int) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if uid != 0 {
		attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return attributes
}

func peakRSS(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}

// askForStamps has the kernel note when each packet arrives. Accepted sockets inherit that from their listener.
func askForStamps(_, _ string, raw syscall.RawConn) (err error) {
	if failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) }); failed != nil {
		return failed
	}
	return err
}

// readStamped reads, and says when the last of those bytes reached the socket.
func readStamped(c *net.TCPConn, b []byte) (n int, at time.Time, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, at, err
	}
	var control [64]byte
	var controlLen int
	if failed := raw.Read(func(fd uintptr) bool {
		n, controlLen, _, _, err = unix.Recvmsg(int(fd), b, control[:], 0)
		return err != unix.EAGAIN //nolint:errorlint // a bare errno
	}); failed != nil {
		return 0, at, failed
	}
	switch {
	case err != nil:
		return 0, at, &net.OpError{Op: "read", Net: "tcp", Err: err}
	case n == 0 && len(b) > 0:
		return 0, at, io.EOF
	case controlLen == 0: // the kernel starts stamping a moment after it is first asked to
		return n, time.Now(), nil
	}
	var stamp unix.Timespec
	_, err = binary.Decode(control[unix.CmsgLen(0):controlLen], binary.NativeEndian, &stamp)
	return n, time.Unix(stamp.Unix()), err
}
