package settings_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/test/lab"
)

const (
	drainControllers = "settings,pdb,canary"
	canaries         = api.NameLabel + "=" + api.CanaryName
	leaving          = "example.com/leaving"
	defaultImage     = "registry.k8s.io/pause:3.10"
)

// store is two guarded members, each on a node and in a zone of its own.
type store struct {
	t         lab.TB
	namespace string
	nodes     []string
	members   []corev1.Pod
}

func newStore(t lab.TB) *store {
	t.Helper()
	fresh(t)
	s := &store{t: t, namespace: cluster.Namespace(t, "store")}
	for _, zone := range []string{"a", "b"} {
		s.nodes = append(s.nodes, cluster.AddNode(t, s.namespace+"-"+zone, lab.Zone(zone)).Name)
	}
	s.members = cluster.StatefulSet(t, lab.Workload{Namespace: s.namespace, Name: "store", Nodes: s.nodes})
	cluster.Apply(t, fmt.Sprintf(`{apiVersion: bulkhead.dev/v1alpha1, kind: DrainGuard, metadata: {name: store, namespace: %s},
  spec: {selector: {matchLabels: {app: store}}, failureDomain: {topologyKey: topology.kubernetes.io/zone}, settleSeconds: 1}}`, s.namespace))
	t.Cleanup(func() {
		if err := cluster.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace).Delete(context.Background(), "store", metav1.DeleteOptions{}); err != nil {
			t.Errorf("%v", err)
		}
	})
	return s
}

func runningStore(t lab.TB) *store {
	t.Helper()
	s := newStore(t)
	run(t, drainControllers)
	s.is(api.Idle)
	s.canariesRun(defaultImage, defaultImage)
	return s
}

func (s *store) check(phase api.Phase, texts ...string) error {
	object, err := cluster.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace).Get(s.t.Context(), "store", metav1.GetOptions{})
	if err != nil {
		return err
	}
	var guard api.DrainGuard
	if err := kube.Decode(object, &guard); err != nil {
		return err
	}
	status := fmt.Sprint(guard.Status)
	if guard.Status.Phase != phase || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(status, text) }) {
		return fmt.Errorf("the status is %s", status)
	}
	return nil
}

// is waits until the guard has a phase, and a status that holds the texts.
func (s *store) is(phase api.Phase, texts ...string) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprint(phase, texts), func() error { return s.check(phase, texts...) })
}

func (s *store) staysIdle() {
	s.t.Helper()
	lab.Consistently(s.t, "an idle guard", quietTime, func() error { return s.check(api.Idle) })
}

// evictable waits until Kubernetes would, or would not, let the first member go.
func (s *store) evictable(want bool) {
	s.t.Helper()
	lab.Eventually(s.t, "the budget's answer", func() error {
		err := cluster.Core.PolicyV1().Evictions(s.namespace).Evict(s.t.Context(), &policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Name: s.members[0].Name, Namespace: s.namespace}, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		})
		if want && err != nil || !want && !apierrors.IsTooManyRequests(err) {
			return fmt.Errorf("an eviction gave %v", err) //nolint:errorlint // err may be nil
		}
		return nil
	})
}

func (s *store) canariesOn(node string) []corev1.Pod {
	return slices.DeleteFunc(cluster.Pods(s.t, system, canaries), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
}

// canariesRun waits until each node has one canary, which is Ready and has its image; "" is no canary.
func (s *store) canariesRun(images ...string) {
	s.t.Helper()
	lab.Eventually(s.t, "the canaries", func() error {
		for i, node := range s.nodes {
			var have []string
			for _, pod := range s.canariesOn(node) {
				if have = append(have, pod.Spec.Containers[0].Image); !lab.PodReady(&pod) {
					return fmt.Errorf("%s is not Ready", pod.Name)
				}
			}
			if strings.Join(have, ",") != images[i] {
				return fmt.Errorf("%s has %v", node, have)
			}
		}
		return nil
	})
}

func (s *store) askForATurn() {
	cluster.EditNode(s.t, s.nodes[0], func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.DrainAnnotation, "true") })
}

func TestHoldTakesBackATurnAndItsRemovalResumesIt(t *testing.T) {
	s := runningStore(t)
	s.askForATurn()
	s.evictable(true)
	set(t, data{"BULKHEAD_HOLD": "power work\n"})
	s.is(api.Held, "power work", "BULKHEAD_HOLD")
	s.evictable(false)
	cluster.Kubectl(t, "-n", system, "delete", "configmap", configName)
	s.evictable(true)
}

func TestNothingActsBeforeTheSettingsAreRead(t *testing.T) {
	s := newStore(t)
	s.askForATurn()
	set(t, data{"BULKHEAD_HOLD": "power work", "BULKHEAD_CANARIES": "false"})
	stalled, release := context.WithCancel(t.Context())
	kubeconfig := cluster.Proxy(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.Contains(r.URL.Path, "/configmaps") {
			<-stalled.Done()
		}
		forward.ServeHTTP(w, r)
	})
	mark := cluster.Mark(t)
	c := cluster.RunController(t, "--leader-elect=false", "--controllers="+drainControllers, "--kubeconfig="+kubeconfig)
	c.WaitLog(t, "Resource=drainguards") // its cache has filled
	noWritesSince(t, mark)

	release()
	s.is(api.Held)
	for _, write := range cluster.Writes(t, lab.ControllerUser, mark) {
		if write.Resource == "deployments" && write.Verb == "create" || write.Resource == "pods" {
			t.Errorf("it acted on the defaults: %v", write)
		}
	}
}

func TestDrainTaintsAndAbandonTimeApplyLive(t *testing.T) {
	s := runningStore(t)
	cluster.EditNode(t, s.nodes[0], func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: leaving, Effect: corev1.TaintEffectNoSchedule})
	})
	s.staysIdle()
	set(t, data{"BULKHEAD_DRAIN_TAINTS": leaving})
	s.evictable(true)
	set(t, data{"BULKHEAD_DRAIN_TAINTS": leaving, "BULKHEAD_ABANDON_AFTER": "1s"})
	s.evictable(false)
	set(t, nil)
	s.is(api.Idle, "ready for a drain")
}

func TestWithCanariesOffACordonIsADrain(t *testing.T) {
	s := runningStore(t)
	set(t, data{"BULKHEAD_CANARIES": "off"})
	s.canariesRun("", "")
	s.staysIdle()
	cluster.Cordon(t, s.nodes[0])
	s.evictable(true)
	s.is(api.Draining)
	cluster.Uncordon(t, s.nodes[0])
	s.is(api.Idle)

	set(t, nil)
	s.canariesRun(defaultImage, defaultImage)
	cluster.Cordon(t, s.nodes[0])
	s.staysIdle()
	s.evictable(false)
}

func TestCanaryChangeIsNotADrain(t *testing.T) {
	const image = "mirror.example/pause:1"
	s := runningStore(t)
	pulled := make(chan struct{})
	cluster.OnPods(t, system, canaries, lab.PodHooks{Start: func(ctx context.Context, _ *corev1.Pod) error {
		select {
		case <-pulled:
		case <-ctx.Done():
		}
		return nil
	}})
	mark := cluster.Mark(t)

	// One node is cordoned before the change, and one while it pulls the new image.
	cluster.Cordon(t, s.nodes[0])
	s.staysIdle()
	set(t, data{"BULKHEAD_CANARY_IMAGE": image, "BULKHEAD_CANARY_RESOURCES": "limits: {memory: 8Mi}", "BULKHEAD_CANARY_PULL_SECRETS": "mirror"})
	lab.Eventually(t, "the new canary", func() error {
		if n := len(s.canariesOn(s.nodes[1])); n != 2 {
			return fmt.Errorf("there are %d canaries, want the old and the new", n)
		}
		return nil
	})
	cluster.Cordon(t, s.nodes[1])
	s.staysIdle()
	close(pulled)
	s.canariesRun(defaultImage, image)
	s.staysIdle()
	cluster.Uncordon(t, s.nodes[0])
	s.canariesRun(image, image)

	pod := s.canariesOn(s.nodes[0])[0].Spec
	if memory := pod.Containers[0].Resources.Limits.Memory().String(); memory != "8Mi" || fmt.Sprint(pod.ImagePullSecrets) != "[{mirror}]" {
		t.Errorf("the canary has the limit %s and the secrets %v", memory, pod.ImagePullSecrets)
	}
	for _, write := range cluster.Writes(t, lab.ControllerUser, mark) {
		if write.Resource == "poddisruptionbudgets" || write.Resource == "pods" {
			t.Errorf("the change was taken for a drain: %v", write)
		}
	}
}
