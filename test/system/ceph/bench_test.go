//go:build system

package ceph_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

// BenchmarkRollingDrain runs kubectl drain on each host in turn, and goes on to
// the next as soon as the pods are Ready again. An operation ends when the last
// host's are. The delay is from when the admin sockets first show Ceph whole
// until the next host's turn shows in the OSD guard's status; each is polled.
// Delays after a drain that evicted the mgr hold its start, and are given apart.
func BenchmarkRollingDrain(b *testing.B) {
	s := start(b)
	delays := map[string][]time.Duration{}
	for b.Loop() {
		var series string
		for i, host := range rooklab.Hosts {
			drain := s.Lab.Drain(b, s.Node(host))
			if i > 0 {
				delays[series] = append(delays[series], s.admissionDelay(b, host))
			}
			series = "s-to-admit"
			if s.Lab.WaitPodsReady(b, s.Namespace, "app="+ceph.MgrApp, 1)[0].Spec.NodeName == s.Node(host) {
				series = "s-to-admit-new-mgr"
			}
			drain.Wait(b)
			s.bringBack(b, host)
		}
		b.StopTimer()
		s.awaitRest(b)
		s.verdict(b, 3*daemonsOnAHost)
		b.StartTimer()
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/rolling-drain")
	for series, times := range delays {
		slices.Sort(times)
		b.Log(series, times)
		b.ReportMetric(times[len(times)/2].Seconds(), series+"-median")
		b.ReportMetric(times[len(times)-1].Seconds(), series+"-max")
	}
}

func (s *site) admissionDelay(b *testing.B, host string) time.Duration {
	var whole time.Time
	lab.Eventually(b, "the turn of host "+host, func() error {
		if turn := s.Site(b).Guard(rooklab.OSDGuard).Status.Turn; turn != nil && turn.Domain == host {
			return nil
		}
		if asked := time.Now(); whole.IsZero() && s.ceph.Truth().Whole() {
			whole = asked
		}
		return errors.New("it has not come")
	})
	if whole.IsZero() {
		return 0 // within one poll; the judge fails an admission that is early
	}
	return time.Since(whole)
}

// BenchmarkDrainsAtOnce starts kubectl drain on all three hosts, and counts the
// trials that have not ended after five minutes.
func BenchmarkDrainsAtOnce(b *testing.B) {
	b.Run("one-mgr", func(b *testing.B) { start(b).countDeadlocks(b) })
	b.Run("two-mgrs", func(b *testing.B) {
		s := start(b)
		s.AddStandbyMgr(b, s.setRunning)
		s.awaitRest(b)
		s.countDeadlocks(b)
	})
}

func (s *site) countDeadlocks(b *testing.B) {
	deadlocks := 0
	for b.Loop() {
		ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
		stuck := s.drainAtOnce(ctx, b)
		cancel()
		b.StopTimer()
		if len(stuck) > 0 {
			deadlocks++
			b.Errorf("the drains of %q never ended: %s", stuck, s.Lab.Kubectl(b, "-n", s.Namespace, "get", api.DrainGuards.Resource))
		}
		s.awaitRest(b)
		s.verdict(b, 3*daemonsOnAHost)
		b.StartTimer()
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/trial")
	b.ReportMetric(float64(deadlocks), "deadlocks")
}
