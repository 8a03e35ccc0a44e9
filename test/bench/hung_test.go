package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/lab"
)

const healthCheck = ", health: {httpGet: {port: 9000}}"

// BenchmarkHungChecks drains the hosts of a guard whose check answers, while those of other guards never do.
func BenchmarkHungChecks(b *testing.B) {
	c := newCluster(b, spareHosts)
	c.OnPods(b, storage, "", lab.PodHooks{StartDelay: away, HTTP: func(*corev1.Pod, http.ResponseWriter, *http.Request) {}})
	c.AddGuard(b, storage, osd, osdGuard+healthCheck)
	c.start(b)
	c.awaitRest(b)

	namespace := c.Namespace(b, "hung")
	var asked sync.Map
	c.OnPods(b, namespace, "", lab.PodHooks{HTTP: func(pod *corev1.Pod, _ http.ResponseWriter, _ *http.Request) {
		asked.Store(pod.Name, true)
		<-b.Context().Done()
	}})
	var guards int
	for _, hung := range []int{0, 1, 50} {
		for ; guards < hung; guards++ {
			name := fmt.Sprint("hung-", guards)
			c.addWaitingGuard(b, namespace, name)
			await(b, "the check of "+name, poll, func() bool { _, ok := asked.Load(name + "-0"); return ok })
		}
		// Their own admissions are no part of what is measured.
		lab.Eventually(b, "the hung guards' turns", func() error {
			return lab.None(slices.DeleteFunc(c.Guards(b, namespace), func(g api.DrainGuard) bool { return g.Status.Turn != nil }))
		})
		c.awaitCalm(b)
		c.awaitCanaries(b, c.hosts)
		series(b, fmt.Sprint(hung), func(b *testing.B) { c.drainSeries(b, drains) })
	}
}

// addWaitingGuard makes a guard on a host of its own that asks for a turn, so that its check is asked without pause.
func (c *cluster) addWaitingGuard(b *testing.B, namespace, name string) {
	// Karpenter's nodes get no canary, which keeps the count of canaries at one for each of the other hosts.
	c.AddNode(b, name, map[string]string{"karpenter.sh/nodepool": "hung"})
	c.StatefulSet(b, lab.Workload{Namespace: namespace, Name: name, Nodes: []string{name}, Portable: true})
	c.AddGuard(b, namespace, name, "failureDomain: {topologyKey: kubernetes.io/hostname}"+healthCheck)
	c.EditNode(b, name, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.DrainAnnotation, "true") })
}
