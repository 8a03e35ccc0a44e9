package health

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/internal/kube"
)

type fakeKind func(context.Context, *check.Request) check.Result

func (fakeKind) traits() check.Traits         { return check.Traits{} }
func (fakeKind) read(*api.Spec) (bool, error) { return false, nil }

func (f fakeKind) run(ctx context.Context, _ *Checks, request *check.Request) check.Result {
	return f(ctx, request)
}

func testChecks() *Checks {
	checks, _ := NewChecks(&kube.Env{Clients: kube.Clients{InCluster: true}}, nil) // only the pod proxy can fail
	return checks
}

func TestDescribe(t *testing.T) {
	get, mons, osds := &api.HTTPGet{Path: "/"}, &api.Ceph{Daemon: api.CephMon}, &api.Ceph{Daemon: api.CephOSD}
	for _, c := range []struct {
		spec api.Spec
		want string
	}{
		{api.Spec{}, "{  false false} <nil>"},
		{api.Spec{Health: &api.Health{HTTPGet: get}}, "{http HTTP check false false} <nil>"},
		{api.Spec{Health: &api.Health{Ceph: osds}}, "{ceph Ceph check true true} <nil>"},
		{api.Spec{Health: &api.Health{Ceph: mons}, Quorum: &api.Quorum{}}, "{ceph Ceph check true true} <nil>"},
		{api.Spec{Health: &api.Health{Ceph: mons}}, "true true} the ceph check needs quorum for mons"},
		{api.Spec{Health: &api.Health{Ceph: osds}, Quorum: &api.Quorum{}}, "and failureDomain for OSDs"},
		{api.Spec{Health: &api.Health{HTTPGet: &api.HTTPGet{Path: "/.."}}}, "hold no .."},
		{api.Spec{Health: &api.Health{}}, "set exactly one"},
		{api.Spec{Health: &api.Health{HTTPGet: get, Ceph: osds}}, "set exactly one"},
	} {
		if got := fmt.Sprint(Describe(&c.spec)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.spec.Health, got, c.want)
		}
	}
}

func TestRunsAreCountedByResult(t *testing.T) {
	for want, answer := range map[string]fakeKind{
		"passed": func(context.Context, *check.Request) check.Result { return check.Result{Passed: true} },
		"failed": func(context.Context, *check.Request) check.Result { return check.Result{} },
		"timeout": func(ctx context.Context, _ *check.Request) check.Result {
			<-ctx.Done()
			return check.Result{}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			checks := testChecks()
			checks.runKind(t.Context(), answer, &check.Request{Kind: "ceph"})
			if !checks.duration.DeleteLabelValues("ceph", want) {
				t.Errorf("no run has %s", want)
			}
		})
	}
}
