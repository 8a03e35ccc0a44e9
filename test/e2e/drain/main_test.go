// Package drain_test runs the real binary, under the shipped RBAC, against real
// drains. Safety is judged by watching pods, never by the controller's word.
package drain_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/lab"
)

const (
	byZone   = "failureDomain: {topologyKey: topology.kubernetes.io/zone}"
	byQuorum = "quorum: {}"
	// aWhile is how long something must stay refused, or quiet.
	aWhile = 1500 * time.Millisecond
)

var (
	cluster *lab.Lab
	// startShared starts the controller of the parallel tests. Those that need
	// one to themselves are not parallel, and so have ended by then.
	startShared func()
	sharedRuns  atomic.Bool
)

func TestMain(m *testing.M) {
	lab.Main(m, func(t lab.TB) {
		cluster = lab.Start(t, lab.Options{Audit: true})
		cluster.Install(t, "pod-proxy")
		startShared = sync.OnceFunc(func() { cluster.RunController(t, "--leader-elect=false").WaitReady(t) })
	})
}

// site is one test's namespace and nodes. Its methods take a node's short name,
// whose first letter is its zone.
type site struct {
	*lab.Lab
	t         *testing.T
	namespace string
}

func newSite(t *testing.T, l *lab.Lab, nodes ...string) *site {
	s := &site{Lab: l, t: t, namespace: l.Namespace(t, "s")}
	for _, node := range nodes {
		l.AddNode(t, s.node(node), lab.Zone(node[:1]))
	}
	return s
}

func parallelSite(t *testing.T, nodes ...string) *site {
	t.Parallel()
	sharedRuns.Store(true)
	startShared()
	return newSite(t, cluster, nodes...)
}

// soloSite is for a test that runs a controller of its own.
func soloSite(t *testing.T, nodes ...string) *site {
	if sharedRuns.Load() {
		t.Fatal("the shared controller runs already: a test with parallel subtests must call t.Parallel itself, and -count must be 1")
	}
	return newSite(t, cluster, nodes...)
}

func (s *site) node(short string) string { return s.namespace + "-" + short }

func (s *site) workload(name string, nodes ...string) lab.Workload {
	w := lab.Workload{Namespace: s.namespace, Name: name}
	for _, node := range nodes {
		w.Nodes = append(w.Nodes, s.node(node))
	}
	return w
}

// store makes a StatefulSet with a member pinned to each node, and its guard.
func (s *site) store(name, spec string, nodes ...string) {
	s.t.Helper()
	s.StatefulSet(s.t, s.workload(name, nodes...))
	s.guard(name, spec)
	s.atRest(name)
}

// guard guards the pods app=name; spec is more of its fields, as flow YAML.
func (s *site) guard(name, spec string) {
	s.t.Helper()
	s.create(name, fmt.Sprintf("selector: {matchLabels: {app: %s}}, %s", name, spec))
}

func (s *site) create(name, spec string) {
	s.t.Helper()
	guard := &unstructured.Unstructured{}
	s.must(yaml.Unmarshal([]byte(guardYAML(s.namespace, name, "settleSeconds: 1, "+spec)), guard))
	guards := s.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace)
	_, err := guards.Create(s.t.Context(), guard, metav1.CreateOptions{})
	s.must(err)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Log(s.Kubectl(s.t, "get", "drainguards,pdb,pods", "-n", s.namespace, "-o", "wide"))
		}
		_ = guards.Delete(context.Background(), name, metav1.DeleteOptions{}) // the test may have
	})
}

func guardYAML(namespace, name, spec string) string {
	return fmt.Sprintf("apiVersion: bulkhead.dev/v1alpha1\nkind: DrainGuard\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", name, namespace, spec)
}

func (s *site) edit(name, specJSON string) {
	s.t.Helper()
	_, err := s.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace).
		Patch(s.t.Context(), name, types.MergePatchType, []byte(`{"spec":`+specJSON+`}`), metav1.PatchOptions{})
	s.must(err)
}

func (s *site) judgeZones(name string) *lab.Judge {
	return s.Judge(s.t, lab.Rule{Namespace: s.namespace, Selector: "app=" + name, TopologyKey: corev1.LabelTopologyZone})
}

func (s *site) judgeQuorum(name string, size int) *lab.Judge {
	return s.Judge(s.t, lab.Rule{Namespace: s.namespace, Selector: "app=" + name, Quorum: size})
}

func (s *site) status(name string) api.Status {
	s.t.Helper()
	object, err := s.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	s.must(err)
	var guard api.DrainGuard
	s.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &guard))
	return guard.Status
}

// says waits until a guard's status, with its conditions, holds all the texts.
func (s *site) says(name string, texts ...string) {
	s.t.Helper()
	lab.Eventually(s.t, "the status of "+name, func() error { return containsAll(fmt.Sprint(s.status(name)), texts...) })
}

// told waits for an Event on a kind of object that holds all the texts.
func (s *site) told(kind, name string, texts ...string) {
	s.t.Helper()
	lab.Eventually(s.t, "an Event on "+name, func() error {
		namespace := s.namespace
		if kind == "Node" {
			namespace = metav1.NamespaceDefault
		}
		events, err := s.Core.CoreV1().Events(namespace).List(s.t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind + ",involvedObject.name=" + name})
		s.must(err)
		var all []string
		for _, event := range events.Items {
			all = append(all, event.Reason+": "+event.Message)
		}
		return containsAll(strings.Join(all, "\n"), texts...)
	})
}

func containsAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in: %s", part, text)
		}
	}
	return nil
}

// atRest waits until a guard is idle, and each of its members is Ready with a
// canary beside it. Status lags, so the pods are asked too.
func (s *site) atRest(name string) {
	s.t.Helper()
	var pods []corev1.Pod
	lab.Eventually(s.t, name+" to be at rest", func() error {
		pods = s.Pods(s.t, s.namespace, "app="+name)
		for i := range pods {
			if !lab.PodReady(&pods[i]) {
				return fmt.Errorf("pod %s is down", pods[i].Name)
			}
		}
		return containsAll(fmt.Sprint(s.status(name)), string(api.Idle), "ready for a drain")
	})
	for _, pod := range pods {
		s.canaryOn(pod.Spec.NodeName)
	}
}

func (s *site) canaryOn(node string) (canary corev1.Pod) {
	s.t.Helper()
	lab.Eventually(s.t, "a canary on "+node, func() error {
		pods, err := s.Core.CoreV1().Pods(lab.SystemNamespace).List(s.t.Context(),
			metav1.ListOptions{LabelSelector: api.NameLabel + "=" + api.CanaryName, FieldSelector: "spec.nodeName=" + node})
		s.must(err)
		if len(pods.Items) != 1 || !lab.PodReady(&pods.Items[0]) {
			return fmt.Errorf("there are %d, or it is not Ready", len(pods.Items))
		}
		canary = pods.Items[0]
		return nil
	})
	return canary
}

func (s *site) budget(name string) (*policyv1.PodDisruptionBudget, error) {
	return s.Core.PolicyV1().PodDisruptionBudgets(s.namespace).Get(s.t.Context(), name, metav1.GetOptions{})
}

// allows waits until Kubernetes has counted a budget's present spec, and allows so many evictions.
func (s *site) allows(name string, evictions int32) {
	s.t.Helper()
	lab.Eventually(s.t, "budget "+name, func() error {
		pdb, err := s.budget(name)
		if err == nil && (pdb.Status.ObservedGeneration != pdb.Generation || pdb.Status.DisruptionsAllowed != evictions) {
			return fmt.Errorf("it is %v with %v", pdb.Spec, pdb.Status)
		}
		return err
	})
}

// protected tries to evict a pod for a while, and fails unless a budget refuses each time.
func (s *site) protected(name string) {
	s.t.Helper()
	pod := s.Pod(s.t, s.namespace, name)
	lab.Consistently(s.t, name+" to be protected", aWhile, func() error {
		if err := s.Evict(s.t.Context(), pod); !apierrors.IsTooManyRequests(err) {
			return fmt.Errorf("its eviction gave %v", err) //nolint:errorlint // err may be nil
		}
		return nil
	})
}

// ask asks for a turn by annotation, or withdraws the request.
func (s *site) ask(node, value string) {
	s.t.Helper()
	s.EditNode(s.t, s.node(node), func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, api.DrainAnnotation, value) })
}

// maintain waits for drains, and uncordons each node as its drain ends.
func (s *site) maintain(drains ...*lab.Drain) {
	s.t.Helper()
	lab.Eventually(s.t, "the drains", func() error {
		drains = s.uncordonFinished(drains)
		if len(drains) > 0 {
			return fmt.Errorf("%s is still draining: %s", drains[0].Node, drains[0].Output())
		}
		return nil
	})
}

func (s *site) uncordonFinished(drains []*lab.Drain) (running []*lab.Drain) {
	s.t.Helper()
	for _, drain := range drains {
		if !drain.Finished() {
			running = append(running, drain)
			continue
		}
		drain.Wait(s.t)
		s.Uncordon(s.t, drain.Node)
	}
	return running
}

func (s *site) quickDrains(nodes ...string) (drains []*lab.Drain) {
	for _, node := range nodes {
		drains = append(drains, s.QuickDrain(s.t, s.node(node)))
	}
	return drains
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func wantOutages(t *testing.T, judge *lab.Judge, want int) {
	t.Helper()
	lab.Eventually(t, "the judge's count", func() error {
		if got := judge.Outages(); got != want {
			return fmt.Errorf("members went down %d times, want %d", got, want)
		}
		return nil
	})
}
