package lab

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
)

// Site is one test's part of a lab: a namespace, and nodes that are named after it.
// Its methods fail T. They take a node's short name, whose first letter is its zone.
type Site struct {
	*Lab
	T         TB
	Namespace string

	fieldManager string
}

// NewSite makes a namespace whose name starts with prefix, and nodes.
func (l *Lab) NewSite(t TB, prefix string, nodes ...string) *Site {
	t.Helper()
	s := l.In(t, l.Namespace(t, prefix))
	s.AddNodes(nodes...)
	return s
}

// In returns the site of a namespace that exists.
func (l *Lab) In(t TB, namespace string) *Site { return &Site{Lab: l, T: t, Namespace: namespace} }

// Must fails the site's test if err is not nil.
func (s *Site) Must(err error) {
	s.T.Helper()
	Must(s.T, err)
}

// Node is a node's whole name.
func (s *Site) Node(short string) string { return s.Namespace + "-" + short }

// AddNodes creates Ready nodes, each in its zone.
func (s *Site) AddNodes(nodes ...string) {
	s.T.Helper()
	for _, node := range nodes {
		s.AddNode(s.T, s.Node(node), Zone(node[:1]))
	}
}

// Workload describes members with one pinned to each of the nodes.
func (s *Site) Workload(name string, nodes ...string) Workload {
	w := Workload{Namespace: s.Namespace, Name: name}
	for _, node := range nodes {
		w.Nodes = append(w.Nodes, s.Node(node))
	}
	return w
}

// Ask sets the annotation by which a node asks for a turn.
func (s *Site) Ask(node, value string) {
	s.T.Helper()
	s.EditNode(s.T, s.Node(node), func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, api.DrainAnnotation, value) })
}

// JudgeZones fails the test if pods of the StatefulSet name are ever down in two zones.
func (s *Site) JudgeZones(name string) *Judge {
	s.T.Helper()
	return s.Judge(s.T, Rule{Namespace: s.Namespace, Selector: "app=" + name, TopologyKey: corev1.LabelTopologyZone})
}

// JudgeQuorum fails the test if the StatefulSet name ever loses its majority.
func (s *Site) JudgeQuorum(name string, size int) *Judge {
	s.T.Helper()
	return s.Judge(s.T, Rule{Namespace: s.Namespace, Selector: "app=" + name, Quorum: size})
}
