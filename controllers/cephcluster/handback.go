package cephcluster

import (
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/ceph"
)

// rooksApps gives the pods that each of Rook's two daemon budgets selects.
var rooksApps = map[string]string{monGuard: ceph.MonApp, osdGuard: ceph.OSDApp}

// handBack removes the guards, and then leaves each budget as Rook would have made it.
func (p *plan) handBack(v *view) {
	for _, g := range v.ourGuards() {
		// A new cluster looks unoperated for a moment. Rook may take long to get to its
		// budgets, and there is nothing to protect.
		empty := g.Status.Phase != "" && g.Status.Members == 0
		if empty || g.Name == mgrGuard {
			p.add(remove, g)
		} else {
			p.add(orphan, g)
		}
	}
	for _, now := range sorted(v.budgets) {
		app, isDaemons := rooksApps[now.Name]
		ours := labelled(now) || isDaemons && recorded(now)
		if !ours || ownedBy(now, api.Kind) || v.guards[now.Name] != nil {
			continue
		}
		b := now.DeepCopy()
		// Rook up to 1.16.5 never updates the OSDs' budget, and no release looks at the mons'
		// selector. A spec that Rook has written meanwhile stays.
		if isDaemons && (!recorded(now) || budget.Read(now).Intact) {
			b.Spec = appBudget(app, 1)
		}
		delete(b.Labels, api.CephBudgetLabel)
		delete(b.Annotations, api.RecordAnnotation)
		if len(b.OwnerReferences) == 0 {
			b.OwnerReferences = controlledBy(clusterKind, &v.clusters[0].ObjectMeta)
		}
		p.add(put, b)
	}
}
