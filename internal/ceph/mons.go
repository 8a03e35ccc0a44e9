package ceph

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/internal/kube"
)

const (
	// EndpointsName is the ConfigMap in which Rook lists the mons that should exist.
	EndpointsName = "rook-ceph-mon-endpoints"
	// EndpointsKey holds that list.
	EndpointsKey = "data"

	maxMons = 32
	// rollCallTimeout leaves time to ask the mons one by one afterwards.
	rollCallTimeout = 4 * time.Second
)

// quorumStatus is `quorum_status`. It lists a mon for 10 s after it has stopped.
type quorumStatus struct {
	Election int      `json:"election_epoch"`
	Quorum   []string `json:"quorum_names"`
	MonMap   struct {
		Mons []struct {
			Name string `json:"name"`
		} `json:"mons"`
	} `json:"monmap"`
}

func (q *quorumStatus) voters() []string {
	var names []string
	for _, mon := range q.MonMap.Mons {
		names = append(names, mon.Name)
	}
	slices.Sort(names)
	return names
}

func (q *quorumStatus) validate() error {
	voters := q.voters()
	named := !slices.ContainsFunc(voters, func(name string) bool { return !bucketName.MatchString(name) })
	return need(len(voters) > 0 && len(voters) <= maxMons && named, "monmap")
}

func (c *cluster) quorumStatus(ctx context.Context) (*quorumStatus, error) {
	q := &quorumStatus{}
	return q, c.ask(ctx, command{name: "quorum_status", peer: quorum}, q)
}

// monStatus is a mon's word on itself, which does not lag.
type monStatus struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Election int    `json:"election_epoch"`
}

// voting returns the mons that say themselves that they are in this quorum.
func (c *cluster) voting(ctx context.Context, q *quorumStatus) sets.Set[string] {
	var mu sync.Mutex
	voting, listed := sets.New[string](), sets.New(q.Quorum...).Intersection(sets.New(q.voters()...))
	tell := func(ctx context.Context, cmd command) error {
		return c.call(ctx, cmd, func(out []byte) error {
			for line := range bytes.Lines(out) {
				var s monStatus
				_, object, _ := bytes.Cut(line, []byte("{")) // several answers are each prefixed with a name
				if json.Unmarshal(append([]byte("{"), object...), &s) == nil && listed.Has(s.Name) &&
					s.Election == q.Election && (s.State == "leader" || s.State == "peon") {
					mu.Lock()
					voting.Insert(s.Name)
					mu.Unlock()
				}
			}
			return nil
		})
	}
	// One call does for all, but hangs at the first that is down.
	if len(listed) == len(q.MonMap.Mons) {
		ctx, cancel := context.WithTimeout(ctx, rollCallTimeout)
		defer cancel()
		if tell(ctx, command{name: "tell mon.* mon_status", peer: eachMon}) == nil {
			return voting
		}
	}
	var calls sync.WaitGroup
	for name := range listed.Difference(voting) {
		calls.Go(func() {
			_ = tell(ctx, command{name: "tell", operands: []string{"mon." + name, "mon_status"}, peer: eachMon})
		}) // no answer, no vote
	}
	calls.Wait()
	return voting
}

func (c *cluster) checkMons(ctx context.Context, request *check.Request) check.Result {
	q, err := c.quorumStatus(ctx)
	var voting sets.Set[string]
	call := func(ctx context.Context) { voting = c.voting(ctx, q) }
	elected := func(ctx context.Context) bool {
		now, err := c.quorumStatus(ctx)
		return err == nil && now.Election != q.Election
	}
	if err == nil && (len(q.Quorum) == 0 || overtaken(ctx, call, elected)) {
		err = errors.New("the mons are holding an election")
	}
	if err != nil {
		result := refuseAll(request, err)
		result.Voters, _ = c.voters.get(struct{}{})
		return result
	}
	v := vote{voters: q.voters(), voting: voting}
	c.voters.put(struct{}{}, v.voters)
	if v.replacing, err = c.replacing(ctx, v.voters, request.Members); err != nil {
		result := refuseAll(request, err)
		result.Voters = v.voters
		return result
	}
	if len(request.Candidates) > 0 {
		v.rookWait = c.awaitRook(ctx, &c.monPatience)
	}
	return v.find(request)
}

// vote is the state of the mons.
type vote struct {
	voters []string
	voting sets.Set[string]
	// replacing are the mons on their way in or out in a failover.
	replacing sets.Set[string]
	// rookWait is why no vote may be given up while Rook is at work, or empty.
	rookWait string
}

func (v vote) find(request *check.Request) check.Result {
	result := check.Result{Voters: v.voters}
	members := map[string]check.Member{}
	for _, m := range request.Members {
		members[m.ID] = m
	}
	// A mon whose pod is down does not fail the check. The planner counts it, and
	// with five voters may still admit a second.
	var absent []string
	for _, name := range v.voters {
		m, isMember := members[name]
		switch voting := v.voting.Has(name); {
		case voting && !isMember && !v.replacing.Has(name):
			result.Outside = append(result.Outside, name)
		case !voting && isMember:
			result.Down = append(result.Down, name)
		}
		if !v.voting.Has(name) && (!isMember || m.Up) {
			absent = append(absent, name)
		}
	}
	switch {
	case len(v.replacing) > 0:
		result.Reason = fmt.Sprintf("a mon failover is under way (mon %s): wait for Rook to finish it", listNames(sets.List(v.replacing)))
	case len(absent) > 0:
		result.Reason = fmt.Sprintf("mon %s is not in quorum: wait for it to join, and see `ceph quorum_status`", listNames(absent))
	}
	result.Passed = result.Reason == ""
	for _, d := range request.Candidates {
		refusal := v.vet(d, result.Reason)
		result.Verdicts = append(result.Verdicts, check.Verdict{Members: d.Members, Refusal: refusal})
		if refusal == "" {
			break
		}
	}
	return result
}

// vet does the sum itself: `mon ok-to-stop` counts a mon that has just stopped.
func (v vote) vet(d check.Departure, fault string) string {
	left := v.voting.Difference(sets.New(d.Members...))
	costsVotes := len(left) < len(v.voting)
	switch {
	case fault != "" && (d.NeedsPass || costsVotes && len(v.replacing) > 0):
		return fault
	case len(left) <= len(v.voters)/2:
		return fmt.Sprintf("without mon %s, %d of %d mons would be in quorum, which is no majority",
			listNames(d.Members), len(left), len(v.voters))
	case costsVotes:
		return v.rookWait
	}
	return ""
}

// replacing finds a failover, of which Rook keeps no flag: it scales the old mon
// to 0, and lists the new one in its ConfigMap before that runs.
func (c *cluster) replacing(ctx context.Context, voters []string, members []check.Member) (sets.Set[string], error) {
	replacing := sets.New[string]()
	endpoints, err := c.env.Core.CoreV1().ConfigMaps(c.namespace).Get(ctx, EndpointsName, metav1.GetOptions{})
	if err == nil {
		replacing.Insert(parseEndpoints(endpoints.Data[EndpointsKey])...).Delete(voters...)
	} else if !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read Rook's list of mons: %w", kube.Explain(err))
	}
	podless := sets.New(voters...)
	for _, m := range members {
		podless.Delete(m.ID)
	}
	if len(podless) == 0 {
		return replacing, nil
	}
	// External and floating mons have no ReplicaSet with these labels.
	owners, err := c.env.Core.AppsV1().ReplicaSets(c.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: "app=" + MonApp + ",!" + MonCanaryLabel})
	if err != nil {
		return nil, fmt.Errorf("list the mons' ReplicaSets: %w", kube.Explain(err))
	}
	for _, owner := range owners.Items {
		if name := owner.Labels["mon"]; podless.Has(name) {
			replacing.Insert(name)
		}
	}
	return replacing, nil
}

// parseEndpoints returns the sorted names in "a=10.0.0.1:3300,b=10.0.0.2:3300".
func parseEndpoints(data string) []string {
	var names []string
	for entry := range strings.SplitSeq(data, ",") {
		if name, _, ok := strings.Cut(entry, "="); ok {
			names = append(names, strings.TrimSpace(name))
		}
	}
	slices.Sort(names)
	return names
}
