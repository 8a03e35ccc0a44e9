package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/record"
)

func TestStatusText(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(minutes int64) metav1.Time { return metav1.Unix(now.Unix()-60*minutes, 0) }
	guard := &api.DrainGuard{
		ObjectMeta: metav1.ObjectMeta{Namespace: "s", Name: "db", Generation: 2},
		Spec: api.Spec{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, FailureDomain: &api.FailureDomain{PodLabel: "host"},
			Health: &api.Health{Ceph: &api.Ceph{}}, Hold: "x",
		},
		Status: api.Status{
			ObservedGeneration: 1, Phase: api.Held, Message: "on hold (\x1b[2Jtwo\nlines)", Members: 10, Down: 2, Queued: 3,
			DownMembers: []api.DownMember{{ID: "1", Node: "n1", Excused: true}, {ID: "8", Node: "n8"}, {ID: "9", Node: "n9"}},
			Turn:        &api.Turn{Domain: "h9", Nodes: []string{"n9"}, Began: ago(45)},
			Waiting: []api.Waiter{
				{Node: "n2", Since: ago(40), Reason: api.WaitRepair, Message: "guard s/db: mend it", Detail: "mend it"},
				{Node: "n3", Since: ago(-1), Reason: api.WaitBackoff, Message: "guard s/other: later"},
			},
			Conditions: []metav1.Condition{{Type: api.ConditionAtRisk, Status: metav1.ConditionTrue, Message: "label it"}},
		},
	}
	stored := &record.Record{Queue: []record.Ticket{{Node: "n2"}}}
	for i := range 10 {
		stored.Roster = append(stored.Roster, record.Entry{ID: fmt.Sprint(i), Node: fmt.Sprint("n", i), Domain: fmt.Sprint("h", i)})
	}
	stored.Roster[0].Domain = members.UnknownDomain + "member/0"
	report := &statusReport{
		Controller: controllerReport{State: dead, Namespace: "own", Leader: "pod", Renewed: ago(20).Time},
		Guards: []guardReport{
			describeGuard(guard, stored, sets.New("n2", "n4", "n9", "elsewhere")),
			describeGuard(&api.DrainGuard{ObjectMeta: metav1.ObjectMeta{Namespace: "s", Name: "new"}}, nil, nil),
		},
		Wipes: []wipeReport{{"e", "bd-1", "n1", "/dev/sdb", 0, ""}, {"e", "bd-2", "n2", "/dev/sdc", 2, "it is mounted"}},
	}
	const want = `Controller not running: pod last renewed its lease 20m ago. No drain is admitted, and guards keep the status they last had.
  try      kubectl -n own describe pods -l app.kubernetes.io/name=bulkhead

s/db  Held  10 members, 2 down; one host at a time, Ceph check
  stale    its spec has changed since a controller last acted on it
  domains  h1 0/1, h8 0/1, h9 0/1, ? 1/1, h2 1/1, h3 1/1, h4 1/1 and 3 more
  held     on hold ( [2Jtwo lines)
  at risk  label it
  turn     h9 (n9), for 45m
  down     8 on n8, 9 on n9
  excused  1 on n1
  waiting  n2 for 40m (Repair): mend it
  waiting  n3 (Backoff): guard s/other: later
  waiting  1 more
  cordoned n4, but no drain is seen there
  try      bulkhead release -n s db
  try      bulkhead check n9  # it is admitted; if its drain still waits, this names the budget in the way
  try      kubectl uncordon n9  # once the work there is done
  try      kubectl -n s get pods -o wide -l 'app=db'
  try      kubectl annotate node n4 bulkhead.dev/drain=true  # if a drain waits there; remove it afterwards

s/new  Unseen  no controller has acted on it, so it protects nothing yet

Released devices
  wiping   e/bd-1, /dev/sdb on n1
  failing  e/bd-2, /dev/sdc on n2, after 2 failures: it is mounted
`
	plain, rich := &page{program: "bulkhead", now: now}, &page{now: now, wide: true, colour: true}
	report.render(plain)
	if diff := cmp.Diff(want, plain.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if report.render(rich); !strings.Contains(rich.String(), "\x1b[33ms/db  Held\x1b[0m") || !strings.Contains(rich.String(), "h7 1/1") {
		t.Errorf("want colour and every domain:\n%q", rich.String())
	}
}

func TestStatusTextGroupsThoseThatWaitAlike(t *testing.T) {
	now := time.Unix(1e9, 0)
	since := metav1.NewTime(now.Add(-2 * time.Minute))
	guard := describeGuard(&api.DrainGuard{Status: api.Status{
		Phase: api.Draining, Members: 600, Queued: 300,
		WaitingGroups: []api.WaitingGroup{{
			Waiter: api.Waiter{Since: since, Reason: api.WaitTurn, Detail: "it is the turn of n0"},
			Count:  297, Nodes: []string{"n1", "n2", "n3", "n4", "n5"}, Remedy: "kubectl uncordon n0",
		}, {
			Waiter: api.Waiter{Since: since, Reason: api.WaitBudget, Detail: "budget a/web keeps the node"}, Count: 1, Nodes: []string{"n7"},
		}},
	}}, nil, nil)
	const want = `  waiting  n1, n2, n3, n4, n5 and 292 more, the first for 2m (Turn): it is the turn of n0
  waiting  n7 for 2m (Budget): budget a/web keeps the node
  waiting  2 more
  try      kubectl uncordon n0
`
	p := &page{now: now}
	if guard.render(p); !strings.HasSuffix(p.String(), want) {
		t.Errorf("got:\n%s", p)
	}
}

func TestALeaseThatMovesIsAliveWhateverTheClockSays(t *testing.T) {
	for want, step := range map[liveness]int64{alive: 2, dead: 0} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			var renewed atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"spec":{"holderIdentity":"pod_1","leaseDurationSeconds":15,"renewTime":%q}}`, time.Unix(renewed.Add(step), 0).Format(metav1.RFC3339Micro))
			}))
			defer server.Close()
			clients, err := kube.NewClients(&rest.Config{Host: server.URL, QPS: 100, Burst: 100})
			if err != nil {
				t.Fatal(err)
			}
			c := &call{env: kube.Env{Clients: clients, Namespace: "own"}}
			if got := c.readLease(t.Context()); got.State != want || got.Leader != "pod" {
				t.Errorf("got %+v", got)
			}
		})
	}
}
