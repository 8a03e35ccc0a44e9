package api

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Members returns the selector of a valid spec. It repeats the CRD's CEL rules,
// which servers before 1.25 ignore.
func (s *Spec) Members() (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(&s.Selector)
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() == PodLabel {
			return nil, errors.New("selector: the label " + PodLabel + " is Bulkhead's own")
		}
	}
	switch domain := s.FailureDomain; {
	case selector.Empty():
		return nil, errors.New("the selector is empty; give matchLabels or matchExpressions")
	case (domain == nil) == (s.Quorum == nil):
		return nil, errors.New("set exactly one of failureDomain and quorum")
	case domain != nil && (domain.TopologyKey == "") == (domain.PodLabel == ""):
		return nil, errors.New("set exactly one of topologyKey and podLabel")
	case s.Quorum != nil && len(s.Excused) > 0:
		return nil, errors.New("a quorum cannot excuse members")
	}
	if err := s.validHealth(); err != nil {
		return nil, err
	}
	return selector, nil
}

func (s *Spec) validHealth() error {
	switch h := s.Health; {
	case h == nil:
		return nil
	case (h.HTTPGet == nil) == (h.Ceph == nil):
		return errors.New("set exactly one of httpGet and ceph")
	case h.HTTPGet != nil:
		_, err := h.HTTPGet.Target()
		return err
	case (h.Ceph.Daemon == CephMon) != (s.Quorum != nil):
		return errors.New("the ceph check needs quorum for mons, and failureDomain for OSDs")
	}
	return nil
}

// Target returns the path and query to ask for. Behind the API server's pod
// proxy, a path that climbs would reach the API with Bulkhead's credentials.
func (h *HTTPGet) Target() (*url.URL, error) {
	target, err := url.ParseRequestURI(h.Path)
	if err != nil || !strings.HasPrefix(h.Path, "/") || strings.Contains(target.Path, "..") {
		return nil, fmt.Errorf("health.httpGet.path must start with /, and hold no .. and no broken %% escape, unlike %q", h.Path)
	}
	return target, nil
}
