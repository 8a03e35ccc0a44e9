package lab

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Rule is what a Judge enforces. Set one of TopologyKey, PodLabel and Quorum.
type Rule struct {
	Namespace, Selector string
	// MemberLabel holds a member's id; empty means the StatefulSet's pod name.
	MemberLabel string
	// TopologyKey is the node label, or PodLabel the pod label, that names a
	// failure domain. Members may be down in only one.
	TopologyKey, PodLabel string
	// Quorum is the number of voters, of which a majority must be up.
	Quorum int
}

// Judge sees every change to the members' pods, in order, and asks nothing of
// Bulkhead. A member exists from the first time it is Ready; when it is down it
// counts in the domain where it was last Ready.
type Judge struct {
	rule Rule

	mu         sync.Mutex
	members    map[string]*judged
	ignored    map[string]bool
	outages    int
	violations []string
}

type judged struct {
	domain string
	ready  map[types.UID]bool
}

// Judge starts to watch members that are Ready. Violations fail t when it ends.
func (l *Lab) Judge(t TB, rule Rule) *Judge {
	t.Helper()
	rule.MemberLabel = cmp.Or(rule.MemberLabel, appsv1.StatefulSetPodNameLabel)
	j := &Judge{rule: rule, members: map[string]*judged{}, ignored: map[string]bool{}}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	informer := coreinformers.NewFilteredPodInformer(l.quiet, rule.Namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = rule.Selector })
	registration, err := informer.AddEventHandler(handler(func(pod *corev1.Pod, gone bool) {
		if gone || !PodReady(pod) {
			j.down(pod)
		} else {
			j.up(pod, l.domainOf(ctx, rule, pod))
		}
	}))
	stopped := inBackground(func() { informer.RunWithContext(ctx) })
	t.Cleanup(func() {
		cancel()
		<-stopped
		for _, violation := range j.TakeViolations() {
			t.Errorf("unsafe: %s", violation)
		}
	})
	Must(t, err)
	cache.WaitForCacheSync(t.Context().Done(), registration.HasSynced)
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.members) == 0 {
		t.Fatalf("the judge sees no Ready pod %q with the label %s in %s", rule.Selector, rule.MemberLabel, rule.Namespace)
	}
	return j
}

// TakeViolations returns the violations so far and forgets them, for a test that expects some.
func (j *Judge) TakeViolations() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	taken := j.violations
	j.violations = nil
	return taken
}

// Outages counts the times that a member has gone down.
func (j *Judge) Outages() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.outages
}

// WaitOutages waits until Outages is want.
func (j *Judge) WaitOutages(t TB, want int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("members to have gone down %d times", want), func() error {
		got := j.Outages()
		return Expect(got == want, got)
	})
}

// Ignore stops counting a member as down, as when it is excused or scaled away.
func (j *Judge) Ignore(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ignored[id] = true
}

func (l *Lab) domainOf(ctx context.Context, rule Rule, pod *corev1.Pod) string {
	domain := pod.Labels[rule.PodLabel]
	if rule.TopologyKey != "" {
		persist(ctx, func() error {
			node, err := l.quiet.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
			if err == nil {
				domain = node.Labels[rule.TopologyKey]
			}
			return err
		})
	}
	return cmp.Or(domain, "node "+pod.Spec.NodeName)
}

func (j *Judge) up(pod *corev1.Pod, domain string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	id, labelled := pod.Labels[j.rule.MemberLabel]
	if !labelled {
		return
	}
	if j.members[id] == nil {
		j.members[id] = &judged{ready: map[types.UID]bool{}}
	}
	j.members[id].domain = domain
	j.members[id].ready[pod.UID] = true
}

func (j *Judge) down(pod *corev1.Pod) {
	j.mu.Lock()
	defer j.mu.Unlock()
	member := j.members[pod.Labels[j.rule.MemberLabel]]
	if member == nil || !member.ready[pod.UID] {
		return
	}
	delete(member.ready, pod.UID)
	if len(member.ready) > 0 {
		return
	}
	j.outages++
	if problem := j.verdict(); problem != "" {
		j.violations = append(j.violations, fmt.Sprintf("at %s, when %s/%s went down: %s", timestamp(), pod.Namespace, pod.Name, problem))
	}
}

func (j *Judge) verdict() string {
	up, down := 0, map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(j.members)) {
		if member := j.members[id]; len(member.ready) > 0 {
			up++
		} else if !j.ignored[id] {
			down[member.domain] = append(down[member.domain], id)
		}
	}
	switch {
	case j.rule.Quorum > 0 && up <= j.rule.Quorum/2:
		return fmt.Sprintf("%d of %d voters are up; down: %v", up, j.rule.Quorum, down)
	case j.rule.Quorum == 0 && len(down) > 1:
		return fmt.Sprintf("members are down in %d domains: %v", len(down), down)
	}
	return ""
}
