package ceph

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
)

// MaintenanceTimeout reads osdMaintenanceTimeout, in which 0 means 30 minutes.
func MaintenanceTimeout(minutes int32) time.Duration {
	const longest = 100 * 365 * 24 * 60 // more would overflow a Duration
	if minutes <= 0 {
		minutes = 30
	}
	return time.Duration(min(minutes, longest)) * time.Minute
}

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.]*$`)
	// set-group takes these for OSDs, even if a bucket has the name. Some clouds number their zones.
	osdSelector = regexp.MustCompile(`^(any|all|(osd\.)?\d+)$`)
)

func nameable(bucket string) bool {
	return bucketName.MatchString(bucket) && !osdSelector.MatchString(bucket)
}

// keepFlags brings noout into line with the turn and the accepted departure.
func (k *osdCheck) keepFlags(ctx context.Context, accepted *check.Departure, passed bool) error {
	now, present := k.clock.Now().UTC().Truncate(time.Second), k.osds.noout()
	k.state.yieldMissing(present, k.owns)
	turn := k.request.Turn
	// A turn can begin with no verdict: through an Open budget, or before a handover.
	if turn != nil {
		if err := k.claim(ctx, turn.Domain, turn.Began.UTC().Truncate(time.Second), present); err != nil {
			return err
		}
	}
	if next := cmp.Or(accepted, k.nextInLine()); next != nil && (turn == nil || turn.Domain != next.Domain) {
		k.state.Flags = slices.DeleteFunc(k.state.Flags, func(f flag) bool {
			return k.owns(f) && f.Domain == next.Domain && !f.ours() && !now.Before(f.Until) // left from an earlier turn
		})
		if err := k.claim(ctx, next.Domain, now, present); err != nil {
			return err
		}
	}
	k.reportExpiry()
	wanted := func(f flag) bool { return !k.owns(f) || k.wants(f, passed) }
	raised, err := k.raise(ctx, k.state, func(f flag) bool { return k.owns(f) && wanted(f) && now.Before(f.Until) })
	if err != nil || raised {
		return err // A node waits for this answer. The next check lowers the last turn's flag.
	}
	return k.lower(ctx, k.state, present, wanted, []*api.DrainGuard{k.request.Guard})
}

// nextInLine returns the departure that waits only for the open turn's OSDs to boot and catch up, or nil.
// Its flag is set meanwhile, since the mons take a second to commit one.
func (k *osdCheck) nextInLine() *check.Departure {
	turn := k.request.Turn
	if turn == nil || k.turnIsOverdue() || len(k.request.Candidates) == 0 || !k.membersIn(turn.Domain).IsSuperset(k.needed()) {
		return nil
	}
	return &k.request.Candidates[0]
}

func (k *osdCheck) turnIsOverdue() bool {
	return k.request.Turn != nil && !k.clock.Now().Before(k.request.Turn.Began.Add(k.maintenanceTimeout()))
}

func (k *osdCheck) maintenanceTimeout() time.Duration {
	return MaintenanceTimeout(k.request.Guard.Spec.Health.Ceph.MaintenanceTimeoutMinutes)
}

func (k *osdCheck) owns(f flag) bool { return f.Guard == k.request.Guard.Name }

func (k *osdCheck) wants(f flag, passed bool) bool {
	inTurn := k.request.Turn != nil && k.request.Turn.Domain == f.Domain
	// The planner may be admitting a candidate on an earlier verdict at this moment.
	proposed := slices.ContainsFunc(k.request.Candidates, func(d check.Departure) bool { return d.Domain == f.Domain })
	away := slices.ContainsFunc(k.request.Members, func(m check.Member) bool { return m.Domain == f.Domain && !m.Up })
	return inTurn || proposed && (passed || !k.turnIsOverdue()) || f.Inherited && (!passed || away)
}

// claim adds a domain's flags to the state in memory, to last from since.
func (k *osdCheck) claim(ctx context.Context, domain string, since time.Time, present sets.Set[string]) error {
	tree, err := k.crushTree(ctx, k.osds)
	if err != nil {
		return err
	}
	timeout := k.maintenanceTimeout()
	inTurn := k.request.Turn != nil && k.request.Turn.Domain == domain
	for _, target := range k.targets(tree, domain) {
		i := slices.IndexFunc(k.state.Flags, func(f flag) bool { return k.owns(f) && f.Target == target })
		if i >= 0 {
			f := &k.state.Flags[i]
			if inTurn && !f.Inherited && since.After(f.Since) {
				f.Since = since // the wait for other guards does not count
			}
			f.Domain, f.Until = domain, f.Since.Add(timeout)
			continue
		}
		f := flag{Target: target, Domain: domain, Guard: k.request.Guard.Name, State: flagSetting, Since: since, Until: since.Add(timeout)}
		if present.Has(target) {
			f.State = flagYielded
		} else if !k.clock.Now().Before(f.Until) {
			f.State = flagExpired
		}
		k.state.Flags = append(k.state.Flags, f)
	}
	return nil
}

// targets returns the domain's bucket, or where Ceph knows it by no name that
// set-group understands, its OSDs.
func (k *osdCheck) targets(tree *crushTree, domain string) []string {
	members := k.membersIn(domain).Intersection(sets.KeySet(k.osds.byID()))
	inBucket := tree.under(domain)
	if nameable(domain) && len(inBucket) > 0 && inBucket.IsSuperset(members.Difference(k.down())) {
		return []string{domain}
	}
	var targets []string
	for _, id := range sets.List(members) {
		targets = append(targets, osdName(id))
	}
	return targets
}

// yieldMissing notes the flags that a person has unset. Setting one again would
// be a fight, and one that appears later is theirs.
func (r *clusterState) yieldMissing(present sets.Set[string], among func(flag) bool) {
	for i, f := range r.Flags {
		if among(f) && f.State == flagSet && !present.Has(f.Target) {
			r.Flags[i].State = flagYielded
		}
	}
}

// raise records the flags that are due, and only then sets them.
func (c *cluster) raise(ctx context.Context, r *clusterState, due func(flag) bool) (raised bool, err error) {
	var targets []string
	for _, f := range r.Flags {
		if f.State == flagSetting && due(f) {
			targets = append(targets, f.Target)
		}
	}
	if len(targets) == 0 {
		return false, nil
	}
	if err := c.save(ctx, r); err != nil {
		return false, err
	}
	if err := c.changeFlags(ctx, "osd set-group noout", targets); err != nil {
		return false, err
	}
	for i, f := range r.Flags {
		if f.State == flagSetting && due(f) {
			r.Flags[i].State = flagSet
		}
	}
	return true, c.save(ctx, r)
}

// lower unsets our flags that have expired or are not wanted, and only then
// forgets them. The guards given hear of their flags' expiry.
func (c *cluster) lower(
	ctx context.Context, r *clusterState, present sets.Set[string], wanted func(flag) bool, guards []*api.DrainGuard,
) error {
	var targets []string
	var kept, expired []flag
	for _, f := range r.Flags {
		if f.ours() && (!wanted(f) || !c.clock.Now().Before(f.Until)) {
			// A call that timed out may have set the flag since the map was read.
			if present.Has(f.Target) || f.State == flagSetting {
				targets = append(targets, f.Target)
			}
			f.State = flagExpired
			if wanted(f) {
				expired = append(expired, f)
			}
		}
		if wanted(f) {
			kept = append(kept, f)
		}
	}
	if len(targets) > 0 {
		// Invalid means that none of them exists any more.
		if err := c.changeFlags(ctx, "osd unset-group noout", targets); err != nil && !exitedWith(err, exitInvalid) {
			return err
		}
	}
	for _, f := range expired {
		if i := slices.IndexFunc(guards, func(g *api.DrainGuard) bool { return g.Name == f.Guard }); i >= 0 {
			c.env.Events.Warning(guards[i].Reference(), reasonNooutExpired,
				fmt.Sprintf("Took noout off %s, because its maintenance has outlasted the timeout. "+
					"Ceph may now mark its down OSDs out, or keep them in; an Event will say which", f.Target))
		}
	}
	r.Flags = kept
	return c.save(ctx, r)
}

func (c *cluster) changeFlags(ctx context.Context, name string, targets []string) error {
	err := c.call(ctx, command{name: name, operands: targets, peer: quorum}, func([]byte) error { return nil })
	if err == nil {
		klog.FromContext(ctx).Info("Changed Ceph's flags", "namespace", c.namespace, "command", name, "targets", targets)
	}
	return err
}
