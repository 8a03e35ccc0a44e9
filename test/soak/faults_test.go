//go:build soak

package soak_test

import (
	"net/http"
	"strings"
	"sync"
	"syscall"

	"bulkhead.dev/bulkhead/test/lab"
)

// fault is a kind of harm, by the name that the report gives it.
type fault string

const (
	killed          fault = "leaders killed"
	frozen          fault = "leaders frozen past the lease"
	apiRestart      fault = "API server restarts"
	expiredWatch    fault = "watches expired"
	cutConnections  fault = "cuts of all connections"
	tooManyRequests fault = "answers of 429"
	serverError     fault = "answers of 500"
	lostReply       fault = "lost replies to writes that were applied"
	lostBudgetReply fault = "of those, to a budget's update"
)

// tally counts the faults that have happened.
type tally struct {
	mu     sync.Mutex
	counts map[fault]int
}

func (t *tally) add(f fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[f]++
}

func (t *tally) count(f fault) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[f]
}

func (s *soak) reportFaults() {
	for _, f := range []fault{killed, frozen, apiRestart, expiredWatch, cutConnections, tooManyRequests, serverError, lostReply, lostBudgetReply} {
		s.t.Logf("%5d %s", s.tally.count(f), f)
		if s.tally.count(f) == 0 {
			s.t.Errorf("a fault never happened: %s", f)
		}
	}
}

// catchWrite waits until the leader updates a budget, and calls strike while the
// proxy holds that request. It reaches the API server only when deliver is called.
func (s *soak) catchWrite(strike func()) (deliver func() (code int)) {
	caught := make(chan func() int, 1)
	catch := trap(func(forward func() int) {
		strike()
		caught <- forward
	})
	s.proxy.trap.Store(&catch)
	s.until("an update of a budget", func() bool { return len(caught) > 0 })
	return <-caught
}

// killLeader strikes between two writes: the first is applied, and the leader never learns of it.
func (s *soak) killLeader() {
	leader := s.leader()
	s.expected[leader] = true
	s.catchWrite(leader.Kill)()
	s.tally.add(killed)
}

// freezeLeader stops the leader in the middle of a write. Once its successor has
// begun to write, the old write arrives and the old leader wakes.
func (s *soak) freezeLeader() {
	leader := s.leader()
	s.frozen = leader
	deliver := s.catchWrite(func() { leader.Signal(syscall.SIGSTOP) })
	successor := s.leader()
	s.until("the successor's first write", func() bool { return strings.Contains(successor.Log(), "Wrote a budget") })
	leader.Signal(syscall.SIGCONT)
	code := deliver()
	s.until("the old leader's exit", leader.Exited)
	s.frozen = nil
	s.t.Logf("the frozen leader's write was answered %d %s", code, http.StatusText(code))
	s.tally.add(frozen)
}

func (s *soak) restartAPIServer() {
	s.RestartAPIServer(s.t)
	s.tally.add(apiRestart)
	// The server is ready before it has read the CRDs and the roles.
	lab.Eventually(s.t, "the guards to be served", func() error {
		_, err := s.TryKubectl(s.t.Context(), "", "get", "drainguards", "-A", "--as="+lab.ControllerUser)
		return err
	})
}

func (s *soak) expireWatches() { s.proxy.expireWatches() }

func (s *soak) cutConnections() {
	s.proxy.server.CloseClientConnections()
	s.tally.add(cutConnections)
}

// leader waits until a replica that can run holds the lease.
func (s *soak) leader() (leader *lab.Metered) {
	s.until("a leader", func() bool {
		for _, replica := range s.replicas {
			if replica == s.frozen {
				continue
			}
			// A replica that is starting or ending does not answer.
			if page, _ := lab.Get(s.t.Context(), replica.MetricsURL); strings.Contains(page, `leader_election_master_status{name="bulkhead"} 1`) {
				leader = replica
			}
		}
		return leader != nil
	})
	return leader
}

// restartReplicas does the kubelet's part. A replica may end if it is killed,
// loses the lease, or meets a fault before it has started.
func (s *soak) restartReplicas() {
	for i, replica := range s.replicas {
		if replica != nil && !replica.Exited() {
			continue
		}
		if replica != nil && !s.expected[replica] {
			log := replica.Log()
			if strings.Contains(log, "cquired lease") && !strings.Contains(log, "lost the leader lease") || replica.Wait(s.t) != 1 {
				s.t.Errorf("replica %d ended with code %d, and for no good reason", replica.PID(), replica.Wait(s.t))
			}
			s.t.Logf("replica %d ended: %s", replica.PID(), log[strings.LastIndex(strings.TrimSpace(log), "\n")+1:len(log)-1])
		}
		s.replicas[i] = s.RunMetered(s.t, "--kubeconfig="+s.proxy.kubeconfig)
	}
}
