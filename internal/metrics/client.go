// Package metrics exports what client-go and the planner do.
// docs/metrics.md lists every series.
package metrics

import (
	"context"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/client-go/tools/leaderelection"
	clientmetrics "k8s.io/client-go/tools/metrics"
	"k8s.io/client-go/util/workqueue"
)

// The names are those of Kubernetes' own controllers, so that stock dashboards fit.
// client-go takes its providers once for a process, so these are global too.
var (
	seconds = prometheus.ExponentialBuckets(0.001, 4, 9) // 1 ms to 66 s

	queueDepth      = gauge("workqueue_depth", "Keys that wait in a queue.", "name")
	queueAdds       = counter("workqueue_adds_total", "Keys added to a queue.", "name")
	queueRetries    = counter("workqueue_retries_total", "Keys added after a delay or a failure.", "name")
	queueLatency    = histogram("workqueue_queue_duration_seconds", "How long a key waited for a worker.", "name")
	queueWork       = histogram("workqueue_work_duration_seconds", "How long a key's sync took.", "name")
	queueUnfinished = gauge("workqueue_unfinished_work_seconds", "The time spent so far in syncs that are running.", "name")
	queueLongest    = gauge("workqueue_longest_running_processor_seconds", "The age of the oldest sync that is running.", "name")

	requests        = counter("rest_client_requests_total", "Requests to the API server.", "code", "method", "host")
	requestDuration = histogram("rest_client_request_duration_seconds", "How long requests to the API server took.", "verb", "host")
	throttled       = histogram("rest_client_rate_limiter_duration_seconds", "How long requests waited for --kube-api-qps.", "verb", "host")

	leading  = gauge("leader_election_master_status", "1 while this replica is the one that acts, else 0.", "name")
	slowPath = counter("leader_election_slowpath_total", "Renewals that had to read the lease first.", "name")
)

// NewRegistry returns one with the runtime's and client-go's metrics. Call it before the first queue, client or elector is made.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		queueDepth, queueAdds, queueRetries, queueLatency, queueWork, queueUnfinished, queueLongest,
		requests, requestDuration, throttled, leading, slowPath,
	)
	workqueue.SetProvider(queues{})
	leaderelection.SetProvider(elections{})
	clientmetrics.Register(clientmetrics.RegisterOpts{
		RequestResult: results{}, RequestLatency: latency{requestDuration}, RateLimiterLatency: latency{throttled},
	})
	return registry
}

// Unelected marks a replica that acts without a lease as the leader.
func Unelected(name string) { elections{}.On(name) }

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: seconds}, labels)
}

type queues struct{}

func (queues) NewDepthMetric(name string) workqueue.GaugeMetric {
	return queueDepth.WithLabelValues(name)
}

func (queues) NewAddsMetric(name string) workqueue.CounterMetric {
	return queueAdds.WithLabelValues(name)
}

func (queues) NewRetriesMetric(name string) workqueue.CounterMetric {
	return queueRetries.WithLabelValues(name)
}

func (queues) NewLatencyMetric(name string) workqueue.HistogramMetric {
	return queueLatency.WithLabelValues(name)
}

func (queues) NewWorkDurationMetric(name string) workqueue.HistogramMetric {
	return queueWork.WithLabelValues(name)
}

func (queues) NewUnfinishedWorkSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return queueUnfinished.WithLabelValues(name)
}

func (queues) NewLongestRunningProcessorSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return queueLongest.WithLabelValues(name)
}

type elections struct{}

func (e elections) NewLeaderMetric() leaderelection.LeaderMetric { return e }
func (elections) On(name string)                                 { leading.WithLabelValues(name).Set(1) }
func (elections) Off(name string)                                { leading.WithLabelValues(name).Set(0) }
func (elections) SlowpathExercised(name string)                  { slowPath.WithLabelValues(name).Inc() }

type results struct{}

func (results) Increment(_ context.Context, code, method, host string) {
	requests.WithLabelValues(code, method, host).Inc()
}

type latency struct{ *prometheus.HistogramVec }

func (l latency) Observe(_ context.Context, verb string, u url.URL, took time.Duration) {
	l.WithLabelValues(verb, u.Host).Observe(took.Seconds())
}
