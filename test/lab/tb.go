package lab

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// TB is the part of testing.TB that the lab needs. Run provides one outside a test.
type TB interface {
	Cleanup(func())
	Context() context.Context
	Errorf(format string, args ...any)
	Failed() bool
	Fatalf(format string, args ...any)
	Helper()
	Logf(format string, args ...any)
}

// Main is the body of a TestMain: it calls setup, runs the tests, cleans up and exits.
func Main(m interface{ Run() int }, setup func(t TB)) {
	flag.Parse()
	os.Exit(Run(func(t TB) {
		setup(t)
		if m.Run() != 0 {
			t.Errorf("some tests failed")
		}
	}))
}

// Interrupted is the exit code of a program that a signal stopped.
const Interrupted = 130

// Run calls body, then its cleanups, and returns an exit code: 0, 1 after a
// failure, or Interrupted after Ctrl-C, SIGTERM or SIGHUP, which cancel
// t.Context().
func Run(body func(t TB)) int {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed stdout must not end the program before its cleanups. But any
	// broken connection raises this signal too, so it is no reason to stop.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	ctx, cancel := context.WithCancel(signalled)
	t := &program{ctx: ctx, signalled: signalled}

	done := inBackground(func() { body(t) })
	select {
	case <-done:
	case <-signalled.Done():
		select {
		case <-done:
		case <-time.After(time.Second): // running tests do not watch this context
		}
	}
	cancel()
	for cleanup := t.lastCleanup(); cleanup != nil; cleanup = t.lastCleanup() {
		<-inBackground(cleanup)
	}
	switch {
	case signalled.Err() != nil:
		return Interrupted
	case t.Failed():
		return 1
	}
	return 0
}

// inBackground gives f a goroutine of its own, which Fatalf may end.
func inBackground(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// program is the TB of Run.
type program struct {
	ctx, signalled context.Context
	failed         atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

func (p *program) Context() context.Context { return p.ctx }
func (p *program) Failed() bool             { return p.failed.Load() }
func (p *program) Helper()                  {}

func (p *program) Logf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, fmt.Sprintf(format, args...))
}

func (p *program) Errorf(format string, args ...any) {
	// After a signal, errors only say that the context was cancelled.
	if p.signalled.Err() == nil {
		p.failed.Store(true)
		p.Logf(format, args...)
	}
}

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) lastCleanup() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cleanups) == 0 {
		return nil
	}
	last := p.cleanups[len(p.cleanups)-1]
	p.cleanups = p.cleanups[:len(p.cleanups)-1]
	return last
}

// Must fails t if err is not nil.
func Must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
