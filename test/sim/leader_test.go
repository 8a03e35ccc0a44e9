package sim_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/settings"
)

var (
	defaults    = settings.Defaults()
	errNoAnswer = errors.New("no answer")
	errConflict = apierrors.NewConflict(api.DrainGuards.GroupResource(), "", errors.New("it has changed"))
)

// leader is one controller process: the real Committer, over caches and checks of the model's.
type leader struct {
	*world
	name string
	// committers has one, unless the guards are planned apart.
	committers []*admission.Committer
	nodeCache  map[string]*admission.Node
	canaryView map[string]bool
	views      []view
	// stuck has a bit set for each cache that gets no news.
	stuck int

	planning, dead bool
	// rough lets other steps, and faults, fall between the calls of a pass.
	rough bool
	// planned is the world's changes at the last pass, or -1 if another is due.
	planned int
	wake    time.Time
}

// view is what a leader knows of one store.
type view struct {
	guard  *api.DrainGuard
	owners []*admission.Owner
	pods   []*admission.Pod
	budget *pdb

	question          *admission.Question
	running, evidence *admission.Evidence
}

func newLeader(w *world, name string) *leader {
	l := &leader{world: w, name: name}
	l.restart()
	return l
}

func (l *leader) restart() {
	*l = leader{world: l.world, name: l.name, views: make([]view, len(l.stores)), planned: -1}
	for i := range l.stores {
		if i == 0 || l.without == acrossGuards {
			l.committers = append(l.committers, admission.NewCommitter(l, func() time.Time { return l.now }))
		}
	}
	l.catchUp()
}

func (l *leader) catchUp() {
	bit := 1
	fresh := func() bool { bit <<= 1; return l.stuck&bit == 0 }
	if fresh() {
		l.nodeCache = l.nodeView
	}
	if fresh() {
		l.canaryView = l.canaries
	}
	for i, s := range l.stores {
		v := &l.views[i]
		if fresh() {
			v.guard, v.owners = s.guard, s.owners
		}
		if fresh() {
			v.pods = s.pods
		}
		if fresh() {
			v.budget = s.budget
		}
	}
}

func (l *leader) snapshot() *admission.Snapshot {
	canaries := l.canaryView
	snapshot := &admission.Snapshot{Settings: defaults, Nodes: l.nodeCache, HasCanary: func(node string) bool { return canaries[node] }}
	for i, v := range l.views {
		snapshot.Guards = append(snapshot.Guards, &admission.Guard{
			DrainGuard: v.guard, Selector: l.stores[i].selector(), Pods: v.pods, Owners: v.owners, Budget: v.budget.read(), Evidence: v.evidence,
		})
	}
	return snapshot
}

func (b *pdb) read() *admission.Budget {
	if b == nil {
		return nil
	}
	return &b.Budget
}

// pass plans once, and reports whether it did so with no error.
func (l *leader) pass(rough bool) (clean bool) {
	if l.planning {
		return false
	}
	l.planning, l.rough = true, rough
	l.catchUp()
	l.planned, l.wake, clean = l.changes, time.Time{}, true
	whole := l.snapshot()
	if l.without == fingerprint {
		l.forgeFingerprints(whole)
	}
	for i, committer := range l.committers {
		snapshot := *whole
		if l.without == acrossGuards {
			snapshot.Guards = whole.Guards[i : i+1]
		}
		plan, err := committer.Commit(context.Background(), &snapshot)
		if err != nil {
			l.planned, clean = -1, false
		}
		l.follow(plan)
	}
	if l.planning = false; l.dead {
		l.restart()
	}
	return clean
}

func (l *leader) forgeFingerprints(snapshot *admission.Snapshot) {
	snapshot.Now = l.now
	for _, out := range admission.Decide(snapshot).Guards {
		if out.Guard.Evidence != nil {
			out.Guard.Evidence.Fingerprint = out.Question.Fingerprint
		}
	}
	snapshot.Now = time.Time{}
}

func (l *leader) follow(plan *admission.Plan) {
	if !plan.Wake.IsZero() && (l.wake.IsZero() || plan.Wake.Before(l.wake)) {
		l.wake = plan.Wake
	}
	for _, out := range plan.Guards {
		i := l.index(out.Guard)
		l.views[i].question = out.Question
		for _, notice := range out.Notices {
			l.log(l.name, notice.Reason, notice.Message)
			l.seen.notice(notice.Reason)
		}
		if s := l.stores[i]; out.Status != nil && !l.dead && !sameStatus(&s.guard.Status, out.Status) {
			guard := *s.guard
			guard.Status, s.guard = *out.Status, &guard
			l.writes++
		}
	}
	l.checkExplained(plan)
}

// sameStatus puts the cheap comparisons first.
func sameStatus(a, b *api.Status) bool {
	return a.Message == b.Message && a.Down == b.Down && slices.Equal(a.Conditions, b.Conditions) && slices.Equal(a.Waiting, b.Waiting) &&
		slices.Equal(a.DownMembers, b.DownMembers) && a.Phase == b.Phase && a.Members == b.Members && (a.Turn == b.Turn || equality.Semantic.DeepEqual(a.Turn, b.Turn))
}

func (l *leader) index(g *admission.Guard) int {
	return slices.IndexFunc(l.stores, func(s *store) bool { return s.name == g.Name })
}

// call is what may happen before a request reaches the server.
func (l *leader) call() error {
	if l.rough && !l.dead {
		switch l.dice.roll(12) {
		case 0:
			l.log(l.name, "dies in a pass")
			l.dead = true
		case 1:
			return errNoAnswer
		case 2, 3:
			l.play(1)
		case 4:
			l.pause()
		}
	}
	if l.dead {
		return errNoAnswer
	}
	return nil
}

func (l *leader) pause() {
	l.log(l.name, "is paused")
	l.play(l.dice.roll(40))
	l.log(l.name, "resumes")
}

func (l *leader) Refresh(ctx context.Context, g *admission.Guard, next *admission.Pod) error {
	s := l.stores[l.index(g)]
	if err := l.call(); err != nil {
		return err
	}
	if s.guard.Generation != g.Generation {
		return errConflict
	}
	budget := s.budget.read()
	if next != nil {
		_ = l.Label(ctx, g, []*admission.Pod{next}) // if it fails, the pods are listed
	}
	if err := l.call(); err != nil {
		return err
	}
	g.Budget, g.Pods = budget, s.pods
	return nil
}

func (l *leader) Label(_ context.Context, g *admission.Guard, pods []*admission.Pod) error {
	s := l.stores[l.index(g)]
	for _, pod := range pods {
		if err := l.call(); err != nil {
			return err
		}
		i := slices.IndexFunc(s.members, func(m *member) bool { return m.pod != nil && m.pod.UID == pod.UID })
		if i < 0 {
			return errConflict
		}
		l.writes++
		l.editPod(s, s.members[i], func(p *admission.Pod) {
			p.Labels = maps.Clone(p.Labels)
			p.Labels[api.PodLabel] = string(p.UID)
		})
	}
	return nil
}

func (l *leader) Write(_ context.Context, g *admission.Guard, record *admission.Record) (*admission.Budget, error) {
	s := l.stores[l.index(g)]
	if err := l.call(); err != nil {
		return nil, err
	}
	if l.rough && len(record.Turn.Grants) > 0 && l.dice.oneIn(2) {
		l.pause() // the worst moment
	}
	b := pdb{Budget: admission.Budget{Name: s.name, UID: types.UID(s.name), Selector: s.selector(), Ours: true, Owner: g.UID}}
	if s.budget != nil {
		if (g.Budget == nil || g.Budget.ResourceVersion != s.budget.ResourceVersion) && l.without != resourceVersion {
			l.seen.conflicts++
			return nil, errConflict
		}
		b = *s.budget
	}
	stored := *record
	// As on a real server, a change to the annotation alone is no new generation.
	if b.spec == nil || b.spec.Limit != stored.Limit || !slices.Equal(b.spec.Excluded(), stored.Excluded()) {
		b.Generation++
	}
	b.spec, b.Record, b.Intact = &stored, &stored, true
	l.setBudget(s, b)
	l.changes, l.writes = l.changes+1, l.writes+1
	l.log(l.name+" writes "+s.name, string(stored.Limit), granted(&stored))
	if l.rough && l.dice.oneIn(12) {
		return nil, errNoAnswer
	}
	return s.budget.read(), nil
}

func granted(record *admission.Record) string {
	var pods []string
	for _, grant := range record.Turn.Grants {
		pods = append(pods, string(grant.Pod))
	}
	return strings.Join(pods, " ")
}

// beginCheck looks at the data now; the planner hears of it at endCheck.
func (l *leader) beginCheck(i int) {
	v, s := &l.views[i], l.stores[i]
	if v.question == nil || v.running != nil {
		return
	}
	found := admission.Finding{Passed: !slices.ContainsFunc(s.wanted(), func(m *member) bool { return m.up() && m.behind || s.strict && !m.up() })}
	for _, departure := range v.question.Candidates {
		found.Verdicts = append(found.Verdicts, admission.Verdict{Members: departure.Members, Refusal: l.vet(s, departure)})
	}
	v.running = &admission.Evidence{Finding: found, Fingerprint: v.question.Fingerprint, Candidates: v.question.Candidates, Began: l.now}
}

// vet is a store's own word, as Ceph gives it: a member that is catching up cannot stand in for another.
func (w *world) vet(s *store, departure admission.Departure) (refusal string) {
	var zones []string
	for _, m := range s.wanted() {
		if m.up() && (m.behind || slices.Contains(departure.Members, m.id)) {
			zones = append(zones, w.node(m.pod.Node).zone)
		} else if !m.up() && s.guard.Spec.Quorum != nil {
			zones = append(zones, "")
		}
	}
	if s.guard.Spec.Health.Ceph != nil && !s.affordable(zones) {
		return "data would be unavailable"
	}
	return ""
}

func (l *leader) endCheck(i int) {
	if v := &l.views[i]; v.running != nil {
		v.running.Ended = l.now
		v.evidence, v.running, l.planned = v.running, nil, -1
	}
}
