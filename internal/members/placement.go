package members

import (
	"fmt"
	"strings"

	"bulkhead.dev/bulkhead/internal/record"
)

// Placement names the label that gives each member's failure domain. At most one field is set.
// With none the guard has no failure domains, and each node stands in for one.
type Placement struct{ NodeLabel, PodLabel string }

// HasDomains tells whether a turn is that of one failure domain, which other nodes of that domain may join.
func (p Placement) HasDomains() bool { return p != Placement{} }

// UnknownDomain starts the name of a domain that no label gives. No label value can start with it.
// Each such domain has a name of its own, so that it conflicts with every other. The names are stored.
const UnknownDomain = "?"

const (
	// nodesDomain is shared by a node's members: one node lies in one domain, whichever that is.
	nodesDomain     = UnknownDomain + "node/"
	membersDomain   = UnknownDomain + "member/"
	forgottenDomain = UnknownDomain + "home/"
)

func (p Placement) domain(id string, node *Node, podLabels map[string]string) string {
	switch {
	case podLabels[p.PodLabel] != "":
		return podLabels[p.PodLabel]
	case p.PodLabel != "" || node.Name == "":
		return membersDomain + id
	case p.NodeLabel == "":
		return node.Name
	case node.Labels[p.NodeLabel] == "":
		return nodesDomain + node.Name
	}
	return node.Labels[p.NodeLabel]
}

// MissingLabel says what lacks the label for a member's domain, or is empty.
func (p Placement) MissingLabel(members List) string {
	unknown := members.First(1, func(m *Member) bool { return m.Node != "" && strings.HasPrefix(m.Domain, UnknownDomain) })
	switch {
	case len(unknown) == 0 || !p.HasDomains():
		return ""
	case p.PodLabel != "":
		return fmt.Sprintf("member %s has no label %s, so it can be down only alone; label it", unknown[0].ID, p.PodLabel)
	}
	return fmt.Sprintf("node %s has no label %s, so it can be drained only alone; label it", unknown[0].Node, p.NodeLabel)
}

// OutsideVoter returns a member that has no pod, and that only the store knows of.
func OutsideVoter(id string, up bool) *Member {
	return &Member{Entry: record.Entry{ID: id, Domain: membersDomain + id}, Outside: true, Up: up}
}

// DescribeDomain names a domain in a sentence.
func DescribeDomain(domain string) string {
	if rest, unknown := strings.CutPrefix(domain, UnknownDomain); unknown {
		return "the unknown domain of " + strings.Replace(rest, "/", " ", 1)
	}
	return "domain " + domain
}
