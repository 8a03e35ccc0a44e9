//go:build e2e

package lab_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

func TestLab(t *testing.T) {
	// The old scheduler's default port is taken, as by a second lab. An error means that it is so already.
	if taken, err := net.Listen("tcp", "127.0.0.1:10251"); err == nil {
		t.Cleanup(func() { _ = taken.Close() })
	}
	for _, version := range []string{lab.DefaultVersion, lab.OldVersion} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			l := lab.Start(t, lab.Options{Version: version, Audit: true})
			t.Run("cluster", func(t *testing.T) {
				for name, test := range map[string]func(*testing.T, *lab.Lab){
					"judge": testJudge, "budget": testBudget, "job": testJob, "proxy": testPodProxy,
				} {
					t.Run(name, func(t *testing.T) { t.Parallel(); test(t, l) })
				}
			})
			if version == lab.DefaultVersion {
				t.Run("restart", func(t *testing.T) { testRestart(t, l) })
			}
		})
	}
}

// threeZones returns a workload over three new nodes, each in a zone of its own.
func threeZones(t *testing.T, l *lab.Lab) lab.Workload {
	return l.NewSite(t, "test", "a", "b", "c").Workload("store", "a", "b", "c")
}

func testJudge(t *testing.T, l *lab.Lab) {
	w := threeZones(t, l)
	var stops atomic.Int32
	l.OnPods(t, w.Namespace, "", lab.PodHooks{Stop: func(*corev1.Pod) { stops.Add(1) }})
	for i, pod := range l.StatefulSet(t, w) {
		if pod.Spec.NodeName != w.Nodes[i] {
			t.Fatalf("%s is on %s, want %s", pod.Name, pod.Spec.NodeName, w.Nodes[i])
		}
	}
	judges := []*lab.Judge{
		l.Judge(t, lab.Rule{Namespace: w.Namespace, Selector: w.Selector(), TopologyKey: corev1.LabelTopologyZone}),
		l.Judge(t, lab.Rule{Namespace: w.Namespace, Selector: w.Selector(), Quorum: 3}),
	}
	expect := func(outages, violations int) {
		t.Helper()
		for _, judge := range judges {
			judge.WaitOutages(t, outages)
			if got := judge.TakeViolations(); len(got) != violations {
				t.Errorf("violations = %q, want %d", got, violations)
			}
		}
	}
	l.Drain(t, w.Nodes[0]).Wait(t)
	expect(1, 0)
	l.QuickDrain(t, w.Nodes[1]).Wait(t)
	expect(2, 1)
	if stops.Load() != 2 {
		t.Errorf("the Stop hook ran %d times, want 2", stops.Load())
	}
	l.Uncordon(t, w.Nodes[0])
	l.Uncordon(t, w.Nodes[1])
	l.WaitPodsReady(t, w.Namespace, w.Selector(), 3)
	l.SetPodReady(t, w.Namespace, "store-2", false)
	expect(3, 0)
}

func testBudget(t *testing.T, l *lab.Lab) {
	w := threeZones(t, l)
	w.Portable, w.Replicas = true, 2
	pods := l.Deployments(t, w)
	mark := l.Mark(t)
	l.Kubectl(t, "-n", w.Namespace, "create", "poddisruptionbudget", "shut", "--selector="+w.Selector(), "--min-available=2")
	lab.Must(t, l.Refused(t.Context(), &pods[0]))
	lab.Eventually(t, "the refusal in the audit log", func() error {
		if !slices.ContainsFunc(l.Writes(t, lab.AdminUser, mark), func(r lab.Request) bool {
			return r.Name == pods[0].Name && r.Subresource == "eviction" && r.Code == http.StatusTooManyRequests
		}) {
			return errors.New("not there")
		}
		return nil
	})
	drain := l.QuickDrain(t, pods[0].Spec.NodeName)
	l.Kubectl(t, "-n", w.Namespace, "delete", "poddisruptionbudget", "shut")
	drain.Wait(t)
	if moved := l.WaitPodsReady(t, w.Namespace, w.Selector(), 2)[0]; moved.Spec.NodeName == drain.Node {
		t.Errorf("%s came back on the drained node", moved.Name)
	}
}

func testJob(t *testing.T, l *lab.Lab) {
	w := threeZones(t, l)
	l.OnPods(t, w.Namespace, "", lab.PodHooks{Run: func(context.Context, *corev1.Pod) (int32, string) { return 3, "no disk" }})
	l.Apply(t, fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: work, namespace: %s}
spec:
  backoffLimit: 0
  template: {spec: {nodeName: %s, restartPolicy: Never, containers: [{name: main, image: simulated}]}}`, w.Namespace, w.Nodes[0]))
	l.Kubectl(t, "-n", w.Namespace, "wait", "--for=condition=Failed", "job/work", "--timeout=2m")
	if state := l.Pods(t, w.Namespace, "")[0].Status.ContainerStatuses[0].State.Terminated; state.ExitCode != 3 || state.Message != "no disk" {
		t.Errorf("the container ended with %+v", state)
	}
}

func testPodProxy(t *testing.T, l *lab.Lab) {
	w := threeZones(t, l)
	l.StatefulSet(t, w)
	get := func() ([]byte, error) {
		return l.Core.CoreV1().Pods(w.Namespace).ProxyGet("http", "store-1", "9000", "/health", nil).DoRaw(t.Context())
	}
	if _, err := get(); err == nil {
		t.Error("a pod without an HTTP hook answered")
	}
	l.OnPods(t, w.Namespace, w.Selector(), lab.PodHooks{HTTP: func(pod *corev1.Pod, w http.ResponseWriter, r *http.Request) {
		_, port, _ := strings.Cut(r.Host, ":")
		fmt.Fprint(w, pod.Name, " ", port, " ", r.URL.Path)
	}})
	if body, err := get(); err != nil || string(body) != "store-1 9000 /health" {
		t.Errorf("the pod answered %q, %v", body, err)
	}
}

func testRestart(t *testing.T, l *lab.Lab) {
	namespace := l.Namespace(t, "kept")
	l.RestartAPIServer(t)
	l.Kubectl(t, "get", "namespace", namespace)
}
