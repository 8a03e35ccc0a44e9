package lab

import (
	"strconv"
	"strings"
)

// Metered is a controller that serves its metrics and profiles on loopback.
type Metered struct {
	*Controller
	MetricsURL string
	PprofURL   string // ends in /debug/pprof/
}

// RunMetered is RunController with metrics and profiles switched on.
func (l *Lab) RunMetered(t TB, args ...string) *Metered {
	t.Helper()
	metrics, err := FreeAddress()
	Must(t, err)
	pprof, err := FreeAddress()
	Must(t, err)
	args = append([]string{"--metrics-bind-address=" + metrics, "--pprof-bind-address=" + pprof}, args...)
	return &Metered{Controller: l.RunController(t, args...), MetricsURL: "http://" + metrics + "/metrics", PprofURL: "http://" + pprof + "/debug/pprof/"}
}

// Metric returns the value of one series, named as /metrics prints it.
func (m *Metered) Metric(t TB, series string) float64 {
	t.Helper()
	page, err := Get(t.Context(), m.MetricsURL)
	Must(t, err)
	_, rest, found := strings.Cut(page, "\n"+series+" ")
	if !found {
		t.Fatalf("the controller has no metric %s", series)
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	Must(t, err)
	return value
}

// Profile returns a page below /debug/pprof/, such as "heap?gc=1".
func (m *Metered) Profile(t TB, name string) string {
	t.Helper()
	profile, err := Get(t.Context(), m.PprofURL+name)
	Must(t, err)
	return profile
}
