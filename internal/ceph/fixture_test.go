package ceph

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	events "k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/test/cephsim"
)

const (
	namespace = "rook-ceph"
	// checkTimeout is health.Timeout. That package imports this one.
	checkTimeout = 20 * time.Second
)

// fixture is a client, a simulated Ceph, and the request that the planner would make.
type fixture struct {
	t       testing.TB
	client  *Client
	env     *kube.Env
	core    *fake.Clientset
	events  *events.FakeRecorder
	clock   *clocktesting.FakePassiveClock
	sim     *cephsim.Cluster
	request *check.Request
	// before, if set, sees each command before Ceph does.
	before func(line string)
	// fetched counts the bytes of all answers.
	fetched atomic.Int64
}

func newFixture(t testing.TB, daemon api.CephDaemon) *fixture {
	f := &fixture{
		t: t, sim: cephsim.New(), core: fake.NewSimpleClientset(), events: events.NewFakeRecorder(10),
		clock: clocktesting.NewFakePassiveClock(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)),
	}
	guard := &api.DrainGuard{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion, Kind: api.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: "guard", Namespace: namespace},
		Spec:       api.Spec{Health: &api.Health{Ceph: &api.Ceph{Daemon: daemon}}},
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(guard)
	f.must(err)
	lists := map[schema.GroupVersionResource]string{api.DrainGuards: "DrainGuardList", api.CephClusters: "CephClusterList"}
	f.env = &kube.Env{
		Clients: kube.Clients{Core: f.core, Dynamic: dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists, &unstructured.Unstructured{Object: content})},
		Events:  event.Recorder{Sink: f.events}, Namespace: "bulkhead-system",
	}
	f.request = &check.Request{Guard: guard}
	for i, host := range []string{"a", "b", "c"} {
		if daemon == api.CephMon {
			f.addMember(host, "node-"+host)
		} else {
			f.addMember(strconv.Itoa(2*i), host)
			f.addMember(strconv.Itoa(2*i+1), host)
		}
	}
	f.restart()
	return f
}

// restart forgets all that is not stored.
func (f *fixture) restart() {
	f.client = New(f.env, Options{RookNamespace: namespace})
	f.client.clock, f.client.connect = f.clock, func(string) runner { return f }
}

func (f *fixture) run(ctx context.Context, _ peer, args []string, stdout, stderr io.Writer) error {
	if f.before != nil {
		f.before(strings.Join(args, " "))
	}
	answer := f.sim.Run(args)
	if answer.Hang {
		<-ctx.Done()
		return ctx.Err()
	}
	f.fetched.Add(int64(len(answer.Stdout)))
	_, _ = io.WriteString(stdout, answer.Stdout)
	_, _ = io.WriteString(stderr, answer.Stderr)
	if answer.Status != 0 {
		return exitStatus(answer.Status)
	}
	return nil
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) addMember(id, domain string) {
	f.request.Members = append(f.request.Members, check.Member{ID: id, Domain: domain, Up: true})
}

func (f *fixture) dropMembers(ids ...string) {
	f.request.Members = slices.DeleteFunc(f.request.Members, func(m check.Member) bool { return slices.Contains(ids, m.ID) })
}

// setRunning stops or starts members' pods, and their daemons with them.
func (f *fixture) setRunning(running bool, ids ...string) {
	for i, m := range f.request.Members {
		if slices.Contains(ids, m.ID) {
			f.request.Members[i].Up = running
			f.sim.SetRunning(string(f.request.Guard.Spec.Health.Ceph.Daemon), m.ID, running)
		}
	}
}

func (f *fixture) answer(prefix string, answer cephsim.Answer) {
	f.sim.Edit(func(s *cephsim.State) { s.Answers[prefix] = answer })
}

func (f *fixture) advance(d time.Duration) { f.clock.SetTime(f.clock.Now().Add(d)) }

// leave is a departure that needs a pass, and finish one that does not.
func leave(domain string, members ...string) check.Departure {
	return check.Departure{Domain: domain, Members: members, NeedsPass: true}
}

func finish(domain string, members ...string) check.Departure {
	return check.Departure{Domain: domain, Members: members}
}

func (f *fixture) check(candidates ...check.Departure) check.Result {
	f.request.Candidates = candidates
	ctx, cancel := context.WithTimeout(f.t.Context(), checkTimeout)
	defer cancel()
	return f.client.Check(ctx, f.request)
}

// expect checks one departure. Each text must be part of the message; "" demands none.
func (f *fixture) expect(d check.Departure, reason, refusal string) check.Result {
	f.t.Helper()
	result := f.check(d)
	if result.Passed != (reason == "") || !says(result.Reason, reason) {
		f.t.Errorf("passed = %t, reason = %q; want %q", result.Passed, result.Reason, reason)
	}
	if len(result.Verdicts) != 1 || !slices.Equal(result.Verdicts[0].Members, d.Members) || !says(result.Verdicts[0].Refusal, refusal) {
		f.t.Errorf("verdicts = %q, want one with the refusal %q", result.Verdicts, refusal)
	}
	return result
}

func says(message, part string) bool {
	return (message == "") == (part == "") && strings.Contains(message, part)
}

func (f *fixture) equal(what string, got []string, want ...string) {
	f.t.Helper()
	if !slices.Equal(got, want) {
		f.t.Errorf("%s = %q, want %q", what, got, want)
	}
}

func (f *fixture) expectNoout(want ...string) {
	f.t.Helper()
	f.equal("noout", f.sim.Noout(), want...)
}

func (f *fixture) callsOf(prefix string) []string {
	return slices.DeleteFunc(f.sim.Calls(), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

func (f *fixture) writes() (verbs []string) {
	for _, action := range f.core.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" {
			verbs = append(verbs, verb)
		}
	}
	return verbs
}
