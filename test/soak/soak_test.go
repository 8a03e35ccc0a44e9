//go:build soak

// Package soak_test drains a real control plane in waves while two replicas, their
// connection and the API server are harmed. Judges that watch the pods decide on safety.
package soak_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

var seed = flag.Uint64("soak.seed", 0, "chooses the waves and the faults, though not their timing; 0 is a new one")

const (
	zones     = 3
	nodeCount = 24
	waveSize  = 18

	healthCheck = ", health: {httpGet: {port: 9000}}"
)

// soak is the state of the run. Only the test's goroutine changes it.
type soak struct {
	*lab.Lab
	t      *testing.T
	random *rand.Rand
	tally  *tally
	proxy  *proxy

	namespace string
	nodes     []string
	members   int
	// judges and the evictions that they must have seen are by guard.
	judges    map[string]*lab.Judge
	evictions map[string]int

	replicas [2]*lab.Metered
	frozen   *lab.Metered
	// expected are the replicas that were killed.
	expected map[*lab.Metered]bool

	draining []drain
	drained  int
}

// TestSoak meets each fault once under -short, and else twice.
func TestSoak(t *testing.T) {
	rounds, guards := 2, 1000
	if testing.Short() {
		rounds, guards = 1, guardsAtOnce
	}
	s := newSoak(t)
	s.proxy.flaky.Store(true)
	for range rounds {
		s.wave("kill -9", s.killLeader, false)
		s.wave("a frozen leader", s.freezeLeader, false)
		s.wave("an API server restart", s.restartAPIServer, false)
	}

	// From here on one process must last, so that whatever it leaks adds up.
	s.wave("a flaky connection alone", func() {}, true)
	leader := s.leader()
	before := s.usageOf(leader)
	t.Logf("the leader has %s", before)
	for range rounds {
		s.wave("expired watches", s.expireWatches, true)
		s.wave("cut connections", s.cutConnections, true)
	}
	s.proxy.flaky.Store(false)
	s.wantUsage("the waves", leader, before)
	s.churnGuards(guards)
	s.wantUsage(fmt.Sprint(guards, " guards"), leader, before)
	s.wave("no fault", func() {}, true)

	s.wantAllJudged()
	s.reportFaults()
	if !testing.Short() && s.drained < 200 {
		t.Errorf("only %d drains ran", s.drained)
	}
}

func newSoak(t *testing.T) *soak {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-soak.seed=%d", *seed)
	s := &soak{
		// With no cache of pods in the API server, a judge's watch resumes after a restart and misses nothing.
		Lab: lab.Start(t, lab.Options{APIServerArgs: []string{"--watch-cache-sizes=pods#0"}}),
		t:   t, random: rand.New(rand.NewPCG(*seed, 0)), tally: &tally{counts: map[fault]int{}},
		judges: map[string]*lab.Judge{}, evictions: map[string]int{}, expected: map[*lab.Metered]bool{},
	}
	s.Install(t, "pod-proxy")
	s.proxy = newProxy(t, s.Lab, s.tally, *seed)
	s.namespace = s.Namespace(t, "storage")
	for i := range nodeCount {
		s.nodes = append(s.nodes, fmt.Sprint("node-", i))
		s.AddNode(t, s.nodes[i], lab.Zone(fmt.Sprint("zone-", i%zones)))
	}
	s.addStores()
	s.awaitRest()
	s.OnPods(t, s.namespace, "", lab.PodHooks{StartDelay: 300 * time.Millisecond, StopDelay: tick, HTTP: healthy})
	return s
}

func healthy(*corev1.Pod, http.ResponseWriter, *http.Request) {}

// addStores puts four guards on shared nodes, with each rule and posture, and pinned and portable members.
func (s *soak) addStores() {
	s.OnPods(s.t, s.namespace, "", lab.PodHooks{HTTP: healthy})
	zone := corev1.LabelTopologyZone
	for _, store := range []struct {
		create   func(lab.TB, lab.Workload) []corev1.Pod
		workload lab.Workload
		spec     string
		rule     lab.Rule
	}{
		{s.Deployments, lab.Workload{Name: "disks", Nodes: s.nodes}, "memberLabel: member, " + lab.ByZone, lab.Rule{MemberLabel: lab.MemberLabel, TopologyKey: zone}},
		{s.StatefulSet, lab.Workload{Name: "objects", Nodes: s.nodes[:9]}, lab.ByZone + healthCheck, lab.Rule{TopologyKey: zone}},
		// Three voters share a zone, so the other guards alone would not save the quorum.
		{s.StatefulSet, lab.Workload{Name: "voters", Nodes: []string{s.nodes[0], s.nodes[3], s.nodes[6], s.nodes[7], s.nodes[11]}}, "quorum: {}", lab.Rule{Quorum: 5}},
		{s.Deployments, lab.Workload{Name: "movers", Nodes: s.nodes[8:], Portable: true, Replicas: 3}, "memberLabel: member, quorum: {size: 3}, idle: Open", lab.Rule{MemberLabel: lab.MemberLabel, Quorum: 3}},
	} {
		name := store.workload.Name
		store.workload.Namespace, store.rule.Namespace, store.rule.Selector = s.namespace, s.namespace, store.workload.Selector()
		s.members += len(store.create(s.t, store.workload))
		s.AddGuard(s.t, s.namespace, name, "settleSeconds: 1, "+store.spec)
		s.judges[name] = s.Judge(s.t, store.rule)
	}
}

// wantAllJudged proves that no eviction has escaped a judge, and that no member went twice.
func (s *soak) wantAllJudged() {
	for name, judge := range s.judges {
		lab.Eventually(s.t, "the judge of "+name, func() error {
			if judge.Outages() != s.evictions[name] {
				return fmt.Errorf("it saw %d members go down, and %d were on drained nodes", judge.Outages(), s.evictions[name])
			}
			return nil
		})
		s.t.Logf("%5d evictions judged in guard %s", judge.Outages(), name)
	}
}
