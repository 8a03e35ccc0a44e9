package ceph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/klog/v2"
)

const (
	// callTimeout leaves a check time for a second round of calls. Without a mgr
	// or a quorum ceph waits for ever.
	callTimeout = 8 * time.Second
	// maxAnswer bounds what is held in memory: an `osd dump` takes 1.3 KiB an OSD.
	maxAnswer = 16 << 20
	maxStderr = 4 << 10
)

// Ceph exits with the errno of its answer.
const (
	exitNoDaemon exitStatus = 6   // ENXIO
	exitNotYet   exitStatus = 11  // EAGAIN
	exitBusy     exitStatus = 16  // EBUSY
	exitInvalid  exitStatus = 22  // EINVAL
	exitTimedOut exitStatus = 110 // ETIMEDOUT
)

var (
	errOversized = errors.New("its output is too large")
	errHung      = errors.New("no answer in time")
)

var callSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "bulkhead_ceph_call_duration_seconds",
	Help:    "Runs of the ceph command, by command and result: ok, failed or timeout.",
	Buckets: []float64{0.25, 0.5, 1, 2, 4, 8},
}, []string{"command", "result"})

type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// command is one use of ceph.
type command struct {
	// name is the fixed words, and operands the ids or buckets that follow them.
	name     string
	operands []string
	// answers are the exit statuses besides 0 that come with an answer.
	answers []exitStatus
	// silence is the likely cause when it hangs.
	silence string
}

const (
	noQuorum  = "the mons have no quorum, or cannot be reached"
	noMgr     = "no mgr is running, or it is stuck"
	monSilent = "a mon that is listed in the quorum has stopped"
)

// call runs a command and hands its output to read as it arrives.
func (c *cluster) call(ctx context.Context, cmd command, read func(*answer) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	args := slices.Concat(strings.Fields(cmd.name), cmd.operands, []string{"-f", "json"})
	began := time.Now()

	stdout, pipe := io.Pipe()
	stderr := &prefixBuffer{}
	exited := make(chan error, 1)
	go func() {
		exited <- c.runner.run(ctx, args, pipe, stderr)
		_ = pipe.Close()
	}()
	out := &answer{from: stdout, left: maxAnswer}
	readErr := read(out)
	if _, err := io.Copy(io.Discard, out); err != nil {
		readErr = err
		cancel()
	}
	_ = stdout.Close()
	err := cmd.explain(<-exited, readErr, ctx.Err(), stderr.String())

	result := "ok"
	if errors.Is(err, errHung) {
		result = "timeout"
	} else if err != nil {
		result = "failed"
	}
	callSeconds.WithLabelValues(cmd.name, result).Observe(time.Since(began).Seconds())
	klog.FromContext(ctx).V(4).Info("Ran ceph", "namespace", c.namespace, "args", args, "took", time.Since(began), "err", err)
	return err
}

// explain picks the cause that a person can act on.
func (cmd command) explain(runErr, readErr, ctxErr error, stderr string) error {
	var status exitStatus
	ran := errors.As(runErr, &status)
	switch {
	case errors.Is(readErr, errOversized):
		return fmt.Errorf("`ceph %s`: %w", cmd.name, readErr)
	case runErr != nil && ctxErr != nil, status == exitTimedOut, ran && strings.Contains(stderr, "timed out"):
		return fmt.Errorf("`ceph %s`: %w: %s", cmd.name, errHung, cmd.silence)
	case ran && (readErr != nil || !slices.Contains(cmd.answers, status)):
		return fmt.Errorf("`ceph %s`: %w: %s", cmd.name, status, lastLine(stderr))
	case runErr != nil && !ran:
		return fmt.Errorf("cannot run ceph: %w", runErr)
	case readErr != nil:
		return fmt.Errorf("`ceph %s`: its output is not understood: %w", cmd.name, readErr)
	}
	return nil
}

// validator is an answer that can tell whether it has what Ceph always sends.
// Any JSON decodes without complaint, into a struct that says nothing is wrong.
type validator interface{ validate() error }

func (c *cluster) ask(ctx context.Context, cmd command, into validator) error {
	return c.call(ctx, cmd, func(out *answer) error {
		if err := json.NewDecoder(out).Decode(into); err != nil {
			return err
		}
		return into.validate()
	})
}

func need(present bool, what string) error {
	if !present {
		return fmt.Errorf("it has no %s", what)
	}
	return nil
}

// answer is a command's output, cut off with errOversized.
type answer struct {
	from io.Reader
	left int
}

func (a *answer) Read(p []byte) (int, error) {
	if a.left <= 0 {
		return 0, errOversized
	}
	n, err := a.from.Read(p)
	a.left -= n
	return n, err
}

// prefixBuffer keeps the first maxStderr bytes that it is given.
type prefixBuffer struct{ strings.Builder }

func (b *prefixBuffer) Write(p []byte) (int, error) {
	b.Builder.Write(p[:min(len(p), maxStderr-b.Len())])
	return len(p), nil
}

// logPrefix is the time and thread that start a line of Ceph's log. In a status
// they would cause a write after every check.
var logPrefix = regexp.MustCompile(`^\d{4}-\d\d-\d\d[T ]\S+ +[0-9a-f]+ +-?\d+ +`)

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	line := logPrefix.ReplaceAllString(text[strings.LastIndexByte(text, '\n')+1:], "")
	if line == "" {
		return "no message"
	}
	return strings.ToValidUTF8(line[:min(len(line), 200)], "")
}
