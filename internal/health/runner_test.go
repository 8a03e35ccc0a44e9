package health

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"bulkhead.dev/bulkhead/internal/admission"
)

type checkFunc func(context.Context, Request) admission.Finding

func (f checkFunc) Check(ctx context.Context, r Request) admission.Finding { return f(ctx, r) }

func asking(name string, question admission.Question) *admission.Outcome {
	guard := httpRequest("/").Guard
	guard.Name, question.Every = name, 30*time.Second
	return &admission.Outcome{Guard: &admission.Guard{DrainGuard: guard}, Question: &question}
}

func startRunner(t *testing.T, check checkFunc) (ask func(time.Duration, ...*admission.Outcome), r *Runner) {
	r = NewRunner(Checks{HTTP: check}, false, func() {})
	go r.Run(t.Context())
	return func(then time.Duration, guards ...*admission.Outcome) {
		r.Ask(&admission.Plan{Guards: guards})
		time.Sleep(then)
	}, r
}

func TestHungCheckDelaysNoOtherAndMeansNo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ask, r := startRunner(t, func(ctx context.Context, request Request) admission.Finding {
			if request.Guard.Name == "hung" {
				<-ctx.Done()
			}
			return admission.Finding{Passed: ctx.Err() == nil}
		})
		hung, well := asking("hung", admission.Question{}), asking("well", admission.Question{})
		if ask(time.Millisecond, hung, well); r.Evidence(hung.Guard) != nil || !r.Evidence(well.Guard).Passed {
			t.Error("only the well one should have answered")
		}
		if ask(Timeout, hung, well); r.Evidence(hung.Guard).Passed {
			t.Error("the hung one passed")
		}
	})
}

func TestCheckRunsWhenDueOrAskedAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		ask, _ := startRunner(t, func(context.Context, Request) admission.Finding { runs.Add(1); return admission.Finding{} })
		for i, step := range []struct {
			fingerprint uint64
			wait        time.Duration
			runs        int32
		}{{1, time.Second, 1}, {1, time.Second, 1}, {2, time.Second, 2}, {2, 30 * time.Second, 3}} {
			if ask(step.wait, asking("g", admission.Question{Fingerprint: step.fingerprint})); runs.Load() != step.runs {
				t.Fatalf("step %d: %d runs, want %d", i, runs.Load(), step.runs)
			}
		}
		if ask(time.Hour); runs.Load() != 3 {
			t.Error("the check outlives its guard")
		}
	})
}

func TestVerdictsLapseWithTheirCandidates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ask, r := startRunner(t, func(context.Context, Request) admission.Finding {
			time.Sleep(time.Second)
			return admission.Finding{Verdicts: []admission.Verdict{{}}}
		})
		with, without := asking("g", admission.Question{Candidates: []admission.Departure{{Domain: "a"}}}), asking("g", admission.Question{})
		verdicts := func() int { return len(r.Evidence(with.Guard).Verdicts) }
		if ask(2*time.Second, with); verdicts() != 1 {
			t.Fatal("there is no verdict")
		}
		if ask(500*time.Millisecond, without); verdicts() != 0 {
			t.Error("a verdict outlives its candidate")
		}
		if ask(700*time.Millisecond, with); verdicts() != 0 {
			t.Error("a run that was asked about others gave a verdict")
		}
		time.Sleep(time.Second) // for the last run to end
	})
}
