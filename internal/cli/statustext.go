package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
)

// slowDrain is the age of a turn at which something other than its guard may be holding its drain.
const slowDrain = 2 * time.Minute

var phaseTones = map[api.Phase]tone{api.Idle: good, api.Draining: caution, api.Recovering: caution, api.Held: caution, api.Blocked: alarm}

func (r *statusReport) render(p *page) {
	r.Controller.render(p)
	for i := range r.Guards {
		p.WriteString("\n")
		r.Guards[i].render(p)
	}
	switch {
	case len(r.Guards) > 0:
	case r.namespace == "":
		p.line(neutral, "No guards in any namespace.", "")
	case len(r.elsewhere) > 0:
		p.line(neutral, fmt.Sprintf("No guards in namespace %s. There are some in %s: add -A.", r.namespace, p.few(r.elsewhere)), "")
	default:
		p.line(neutral, fmt.Sprintf("No guards in namespace %s.", r.namespace), "")
	}

	if len(r.Wipes) > 0 {
		p.WriteString("\n")
		p.line(strong, "Released devices", "")
	}
	for _, w := range r.Wipes {
		device := fmt.Sprintf("%s/%s, %s on %s", w.Namespace, w.Device, w.Path, w.Node)
		switch {
		case w.Failures > 0:
			p.item(alarm, "failing", "%s, after %s: %s", device, counted(w.Failures, "failure"), cmp.Or(w.Waiting, "trying again"))
		case w.Waiting != "":
			p.item(caution, "waiting", "%s: %s", device, w.Waiting)
		default:
			p.item(neutral, "wiping", "%s", device)
		}
	}
	for _, omitted := range r.Omitted {
		p.line(caution, "Not shown", ", "+omitted)
	}
}

func (g *guardReport) render(p *page) {
	key := g.Namespace + "/" + g.Name
	if g.Phase == "" {
		p.line(alarm, key+"  Unseen", "  no controller has acted on it, so it protects nothing yet")
		return
	}
	p.line(phaseTones[g.Phase], key+"  "+string(g.Phase), fmt.Sprintf("  %s, %d down; %s", counted(int(g.Members), "member"), g.Down, g.Rule))
	if !g.Current {
		p.item(caution, "stale", "its spec has changed since a controller last acted on it")
	}
	g.renderDomains(p)
	g.renderConditions(p)
	if g.Turn != nil {
		holder := p.few(g.Turn.Nodes)
		if g.Turn.Domain != "" {
			holder = g.Turn.Domain + " (" + holder + ")"
		}
		p.item(caution, "turn", "%s, for %s", holder, p.age(g.Turn.Began.Time))
	}
	g.renderDown(p)
	for _, w := range g.Waiting {
		t, waited := alarm, " for "+p.age(w.Since.Time)
		switch w.Reason {
		case api.WaitTurn, api.WaitCheck, api.WaitSettling:
			t = caution
		case api.WaitBackoff:
			waited = "" // its Since is that of the next offer
		}
		p.item(t, "waiting", "%s%s (%s): %s", w.Node, waited, w.Reason, cmp.Or(w.Detail, w.Message))
	}
	if more := int(g.Queued) - len(g.Waiting); more > 0 {
		p.item(caution, "waiting", "%d more", more)
	}
	if len(g.NotDraining) > 0 {
		p.item(caution, "cordoned", "%s, but no drain is seen there", p.few(g.NotDraining))
	}
	g.renderRemedies(p)
}

func (g *guardReport) renderDomains(p *page) {
	if len(g.Domains) == 0 {
		return
	}
	// Those with members down come first, so that a cut list still shows them.
	var hurt, whole []string
	for _, d := range g.Domains {
		if text := fmt.Sprintf("%s %d/%d", d.Name, d.Members-d.Down, d.Members); d.Down > 0 {
			hurt = append(hurt, text)
		} else {
			whole = append(whole, text)
		}
	}
	label := "domains"
	if !g.hasDomains {
		label = "nodes"
	}
	p.item(neutral, label, "%s", p.few(slices.Concat(hurt, whole)))
}

func (g *guardReport) renderConditions(p *page) {
	if g.Phase == api.Held {
		p.item(caution, "held", "%s", g.Message)
	} else if g.Members == 0 && g.Phase == api.Idle {
		p.item(caution, "empty", "no pod matches %s", g.Selector)
	}
	for _, c := range g.Conditions {
		switch {
		case c.Type == api.ConditionReady && c.Status == metav1.ConditionFalse:
			p.item(alarm, "fault", "%s", c.Message)
		case c.Type == api.ConditionHealthy && c.Status == metav1.ConditionFalse && g.Down == 0:
			p.item(caution, "health", "%s", c.Message)
		case c.Type == api.ConditionAtRisk && c.Status == metav1.ConditionTrue:
			p.item(caution, "at risk", "%s", c.Message)
		}
	}
}

func (g *guardReport) renderDown(p *page) {
	var down, excused []string
	for _, m := range g.DownMembers {
		text := m.ID
		if m.Node != "" {
			text += " on " + m.Node
		}
		if m.Excused {
			excused = append(excused, text)
		} else {
			down = append(down, text)
		}
	}
	if more := int(g.Down) - len(down); more > 0 {
		p.item(alarm, "down", "%d members, among them %s", g.Down, p.few(down))
	} else if len(down) > 0 {
		p.item(alarm, "down", "%s", p.few(down))
	}
	if len(excused) > 0 {
		p.item(neutral, "excused", "%s", p.few(excused))
	}
}

// renderRemedies gives the commands that the messages above call for.
func (g *guardReport) renderRemedies(p *page) {
	if g.Hold != "" {
		p.item(strong, "try", "%s release -n %s %s", p.program, g.Namespace, g.Name)
	}
	ready := meta.FindStatusCondition(g.Conditions, api.ConditionReady)
	if ready != nil && api.Reason(ready.Reason) == api.ReasonForeignBudget {
		p.item(strong, "try", "kubectl -n %s get poddisruptionbudgets", g.Namespace)
	}
	if g.Turn != nil && len(g.Turn.Nodes) > 0 && slices.Contains(g.Cordoned, g.Turn.Nodes[0]) && p.now.Sub(g.Turn.Began.Time) > slowDrain {
		p.item(strong, "try", "%s check %s  # it is admitted; if its drain still waits, this names the budget in the way",
			p.program, g.Turn.Nodes[0])
	}
	var drained []string
	broken := false
	for _, m := range g.DownMembers {
		switch {
		case m.Excused:
		case slices.Contains(g.Cordoned, m.Node):
			drained = append(drained, m.Node)
		default:
			broken = true
		}
	}
	slices.Sort(drained)
	if len(drained) > 0 {
		p.item(strong, "try", "kubectl uncordon %s  # once the work there is done", strings.Join(slices.Compact(drained), " "))
	}
	if broken {
		p.item(strong, "try", "kubectl -n %s get pods -o wide -l '%s'", g.Namespace, g.Selector)
	}
	if len(g.NotDraining) > 0 {
		p.item(strong, "try", "kubectl annotate node %s %s=true  # if a drain waits there; remove it afterwards",
			g.NotDraining[0], api.DrainAnnotation)
	}
}
