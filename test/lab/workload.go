package lab

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// MemberLabel holds the index of a member that Deployments made.
const MemberLabel = "member"

// Workload describes a set of members. Their pods are labelled app=<Name>.
type Workload struct {
	Namespace, Name string
	// Nodes pins member i to Nodes[i], as a local disk does. A name may repeat.
	Nodes []string
	// Portable lets each member run on any of Nodes that has no other member.
	Portable bool
	// Replicas is the number of portable members; zero means len(Nodes).
	Replicas int
	// Ordered gives a StatefulSet the podManagementPolicy OrderedReady.
	Ordered bool
	// Edit may change the pod template of member i; a StatefulSet has only that of member 0.
	Edit func(i int, template *corev1.PodTemplateSpec)
}

// Selector matches the workload's pods.
func (w Workload) Selector() string { return "app=" + w.Name }

func (w Workload) size() int { return cmp.Or(w.Replicas, len(w.Nodes)) }

// StatefulSet creates the members as one StatefulSet, and waits until they are Ready.
func (l *Lab) StatefulSet(t TB, w Workload) []corev1.Pod {
	t.Helper()
	own := map[string]string{"app": w.Name}
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name},
		Spec: appsv1.StatefulSetSpec{
			Replicas: ptr.To(int32(w.size())), ServiceName: w.Name, PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector: &metav1.LabelSelector{MatchLabels: own}, Template: w.template(0, own, w.Nodes),
		},
	}
	if w.Ordered {
		set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	}
	if !w.Portable {
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{claim("data", "")}
		for i, node := range w.Nodes {
			l.localVolume(t, w.Namespace, fmt.Sprintf("data-%s-%d", w.Name, i), node)
		}
	}
	_, err := l.Core.AppsV1().StatefulSets(w.Namespace).Create(t.Context(), set, metav1.CreateOptions{})
	Must(t, err)
	return l.WaitPodsReady(t, w.Namespace, w.Selector(), w.size())
}

// Deployments creates member i as the one-replica Deployment <Name>-<i> with
// the label member=<i>, as Rook does, and waits until all are Ready.
func (l *Lab) Deployments(t TB, w Workload) []corev1.Pod {
	t.Helper()
	for i := range w.size() {
		own, nodes := map[string]string{"app": w.Name, MemberLabel: strconv.Itoa(i)}, w.Nodes
		if !w.Portable {
			nodes = nodes[i : i+1]
		}
		_, err := l.Core.AppsV1().Deployments(w.Namespace).Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", w.Name, i), Labels: own},
			Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: own}, Template: w.template(i, own, nodes),
				Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			},
		}, metav1.CreateOptions{})
		Must(t, err)
	}
	return l.WaitPodsReady(t, w.Namespace, w.Selector(), w.size())
}

func (w Workload) template(i int, labels map[string]string, nodes []string) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(labels)},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "main", Image: "simulated"}},
			Affinity:   &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: oneOf(nodes)}},
		},
	}
	if w.Portable {
		template.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.Name}},
			}},
		}
	}
	if w.Edit != nil {
		w.Edit(i, &template)
	}
	return template
}

func oneOf(nodes []string) *corev1.NodeSelector {
	selector := &corev1.NodeSelector{}
	for _, node := range nodes {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		})
	}
	return selector
}

// localVolume creates a claim that is already bound to a volume on one node.
func (l *Lab) localVolume(t TB, namespace, name, node string) {
	t.Helper()
	bound := claim(name, namespace+"-"+name)
	bound.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
	_, err := l.Core.CoreV1().PersistentVolumes().Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: bound.Spec.VolumeName},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: bound.Spec.Resources.Requests, AccessModes: bound.Spec.AccessModes,
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/simulated"}},
			// The scheduler matches volumes by node labels alone.
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}}},
		},
	}, metav1.CreateOptions{})
	Must(t, err)
	_, err = l.Core.CoreV1().PersistentVolumeClaims(namespace).Create(t.Context(), &bound, metav1.CreateOptions{})
	Must(t, err)
}

func claim(name, volume string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: volume, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}
