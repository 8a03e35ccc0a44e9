//go:build e2e

// Package ceph_test runs the controller against a real control plane and a model
// of Ceph. The tests on real Ceph are in test/system/ceph.
package ceph_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

const (
	mons, osds = rooklab.MonGuard, rooklab.OSDGuard
	// moment is how long something has to stay as it is.
	moment = time.Second
)

var (
	cluster    *lab.Lab
	server     *cephsim.Server
	controller *lab.Controller
	// startController replaces controller with one that outlives the test.
	startController func()
)

func TestMain(m *testing.M) {
	lab.Main(m, func(t lab.TB) {
		cluster = lab.Start(t, lab.Options{Audit: true})
		cluster.Install(t)
		var err error
		server, err = cephsim.Serve(cluster.Dir)
		lab.Must(t, err)
		t.Cleanup(func() { _ = server.Close() })
		startController = func() {
			controller = cluster.RunController(t, "--ceph-command="+server.Command, "--leader-elect=false").WaitReady(t)
		}
		startController()

		// Every test thus shows that no restart is needed after Rook is installed.
		controller.WaitLog(t, "cephclusters.ceph.rook.io")
		cluster.Apply(t, rooklab.CRDs())
		cluster.WaitForCRDs(t)
		cluster.RestartControllerManager(t)
	})
}

// site is a namespace with a Ceph cluster of its own.
type site struct {
	rooklab.Rook
	t   *testing.T
	sim *cephsim.Cluster
}

func newSite(t *testing.T) *site {
	namespace := cluster.Namespace(t, "rook")
	t.Cleanup(func() { // or its checks would go on, at the cost of the other tests
		if err := cluster.Dynamic.Resource(api.CephClusters).Namespace(namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			t.Error(err)
		}
	})
	return &site{Rook: rooklab.Rook{Lab: cluster, Namespace: namespace}, t: t, sim: server.Cluster(namespace)}
}

// deploy starts the daemons' pods, and fails the test if two hosts ever lose OSDs.
func (s *site) deploy() *lab.Judge {
	s.Deploy(s.t, s.sim.SetRunning)
	return cluster.Judge(s.t, lab.Rule{Namespace: s.Namespace, Selector: "app=rook-ceph-osd", MemberLabel: "osd", PodLabel: "topology-location-host"})
}

func (s *site) handOver() {
	s.Create(s.t, "CephCluster", rooklab.HandedOver)
	s.AwaitRest(s.t)
}

// managedSite returns one that is handed over and at rest.
func managedSite(t *testing.T) *site {
	s := newSite(t)
	s.deploy()
	s.handOver()
	return s
}

func (s *site) patchCluster(text string) { s.Patch(s.t, "CephCluster", "ceph", text) }

func (s *site) drain(host string) *lab.Drain { return cluster.QuickDrain(s.t, s.Node(host)) }

func (s *site) uncordon(host string) { cluster.Uncordon(s.t, s.Node(host)) }

func (s *site) pod(selector string) *corev1.Pod {
	s.t.Helper()
	return &cluster.WaitPodsReady(s.t, s.Namespace, selector, 1)[0]
}

func (s *site) deleteDeployment(name string) {
	lab.Must(s.t, cluster.Core.AppsV1().Deployments(s.Namespace).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

func (s *site) expectRefused(selector string) {
	s.t.Helper()
	lab.Must(s.t, cluster.Refused(s.t.Context(), s.pod(selector)))
}

func (s *site) expectWaiting(drain *lab.Drain, guard, host, text string) {
	s.t.Helper()
	s.AwaitWaiting(s.t, guard, host, text)
	s.expectRefused("mon=" + host)
	if drain.Finished() {
		s.t.Fatalf("the drain has ended: %v", drain.Err())
	}
}

func (s *site) awaitNoout(want ...string) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprintf("noout on %q", want), func() error {
		got := s.sim.Noout()
		return lab.Expect(slices.Equal(got, want), got)
	})
}

// describe gives a budget's limit and its owner's kind.
func describe(b *policyv1.PodDisruptionBudget) string {
	text := "max " + b.Spec.MaxUnavailable.String()
	if b.Spec.MinAvailable != nil {
		text = "min " + b.Spec.MinAvailable.String()
	}
	if owner := metav1.GetControllerOf(b); owner != nil {
		text += " " + owner.Kind
	}
	return text
}

const shut, open = "max 0 " + api.Kind, "max 1 " + api.Kind

// awaitBudget waits for a description, or with "" for the budget's absence.
func (s *site) awaitBudget(name, want string) (b *policyv1.PodDisruptionBudget) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprintf("budget %s to be %q", name, want), func() error {
		var got string
		if b = s.Budgets(s.t)[name]; b != nil {
			got = describe(b)
		}
		return lab.Expect(got == want, got)
	})
	return b
}

func (s *site) awaitNoGuards() {
	s.t.Helper()
	lab.Eventually(s.t, "the guards to go", func() error {
		if s.Site(s.t).Guard(mons) != nil || s.Site(s.t).Guard(osds) != nil || s.Site(s.t).Guard(rooklab.MgrGuard) != nil {
			return os.ErrExist
		}
		return nil
	})
}

func (s *site) awaitWarnings(reason string, count int) {
	s.t.Helper()
	lab.Eventually(s.t, reason, func() error {
		got := s.Site(s.t).Events(lab.AnyObject, ": Warning "+reason+": ")
		return lab.Expect(len(got) == count, got)
	})
}
