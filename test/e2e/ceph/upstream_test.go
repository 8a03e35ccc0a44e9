//go:build e2e

package ceph_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

func TestRooksOwnCRDsAndExamples(t *testing.T) {
	t.Parallel()
	crds, present := lab.Upstream(t, "rook")
	if !present {
		t.Skip("it needs Rook's own CRDs")
	}
	l := lab.Start(t, lab.Options{APIOnly: true, NoKubelets: true})
	l.Kubectl(t, "create", "-f", crds)
	l.Install(t)
	l.RunController(t, "--ceph-command="+server.Command, "--leader-elect=false")

	example := func(name string) *site {
		text, err := os.ReadFile(filepath.Join(crds, "..", "rook-examples", name+".yaml"))
		s := &site{Rook: rooklab.Rook{Lab: l, Namespace: l.Namespace(t, name)}, t: t}
		lab.Must(t, err)
		l.Apply(t, strings.NewReplacer("namespace: rook-ceph-external", "namespace: "+s.Namespace, "namespace: rook-ceph", "namespace: "+s.Namespace).Replace(string(text)))
		return s
	}
	external := example("cluster-external")
	for _, name := range []string{"cluster", "cluster-on-pvc", "cluster-stretched"} {
		s := example(name)
		s.Patch(t, "CephCluster", "rook-ceph", `{metadata: {annotations: {bulkhead.dev/manage: "true"}}, `+toBulkhead+"}")
		s.Create(t, "CephObjectStore", store)
		s.Site(t).WaitGuard(mons, "Open", func(g *api.DrainGuard) bool { return g.Spec.Idle == api.Open && g.Spec.Quorum.Size == 0 })
		s.awaitBudget(osds, shut)
		s.awaitBudget(rgw, "min 1 CephObjectStore")
	}
	if external.Site(t).Guard(osds) != nil {
		t.Error("the external cluster has a guard")
	}
}
