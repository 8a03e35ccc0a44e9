package cephsim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Ceph exits with the errno of its answer.
const (
	noDaemon = 6
	notYet   = 11
	busy     = 16
	invalid  = 22
)

type object = map[string]any

// Run answers one command line.
func (c *Cluster) Run(args []string) Answer {
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); i >= 0 {
		args = args[:i]
	}
	line := strings.Join(args, " ")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, line)
	s := &c.state
	for prefix, answer := range s.Answers {
		if strings.HasPrefix(line, prefix) {
			return answer
		}
	}
	needsMgr := strings.HasPrefix(line, "pg ") || strings.HasPrefix(line, "osd ok-to-stop")
	if needsMgr && s.NoMgr || len(s.quorum()) <= len(s.Mons)/2 {
		return Answer{Hang: true}
	}
	return s.answer(line, args)
}

func (s *State) answer(line string, args []string) Answer {
	switch {
	case line == "quorum_status":
		return encode(s.quorumStatus())
	case line == "osd dump":
		answer := encode(s.osdDump())
		if s.ReadBalance != "" {
			answer.Stdout = strings.ReplaceAll(answer.Stdout, `"pool_name"`, `"read_balance":{"score_acting":`+s.ReadBalance+`},"pool_name"`)
		}
		return answer
	case line == "osd tree":
		return encode(object{"nodes": s.tree()})
	case line == "osd crush rule dump":
		return encode(s.rules())
	case line == "pg dump pgs":
		return encode(object{"pg_ready": !s.NewMgr, "pg_stats": s.pgs()})
	case strings.HasPrefix(line, "pg ls-by-osd "):
		return s.pgsOf(args[2])
	case line == "pg stat":
		return encode(s.pgStat())
	case line == "tell osd.* flush_pg_stats":
		return s.flush()
	case strings.HasPrefix(line, "tell mon."):
		return s.tellMons(strings.TrimPrefix(args[1], "mon."))
	case strings.HasPrefix(line, "osd ok-to-stop "):
		return s.okToStop(args[2:])
	case strings.HasPrefix(line, "osd set-group noout "), strings.HasPrefix(line, "osd unset-group noout "):
		return s.setGroup(args[1] == "set-group", args[3:])
	}
	return Answer{Stderr: "Error EINVAL: invalid command", Status: invalid}
}

func encode(value any) Answer {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return Answer{Stdout: "\n" + string(text) + "\n"}
}

func (s *State) monNames() []string { return slices.Sorted(maps.Keys(s.Mons)) }

func (s *State) quorum() []string {
	return slices.DeleteFunc(s.monNames(), func(name string) bool { return !s.Mons[name].Listed })
}

const election = 8

func (s *State) quorumStatus() object {
	var mons []object
	for _, name := range s.monNames() {
		mons = append(mons, object{"name": name})
	}
	return object{"election_epoch": election, "quorum_names": s.quorum(), "monmap": object{"mons": mons}}
}

func (s *State) tellMons(target string) (answer Answer) {
	for _, name := range s.monNames() {
		status := object{"name": name, "state": "probing", "election_epoch": election}
		if s.Mons[name].Voting {
			status["state"] = "peon"
		}
		if text := encode(status).Stdout; target == "*" {
			answer.Stdout += "\nmon." + name + ": " + text[1:]
		} else if target == name {
			answer.Stdout = text
		}
	}
	return answer
}

func (s *State) osdDump() object {
	bit := map[bool]int{true: 1}
	osds, pools, flags := []object{}, []object{}, object{}
	for _, id := range s.osdIDs() {
		o, state := s.OSDs[id], []string{"exists"}
		if s.Noout.Has(osdName(id)) {
			state = append(state, "noout")
		}
		entry := object{"osd": id, "up": bit[o.Up], "in": bit[o.In], "up_from": o.upFrom, "state": state}
		if s.Bulky {
			entry["rest"] = s.padding(osdBytes)
		}
		osds = append(osds, entry)
	}
	for i, p := range s.Pools {
		pools = append(pools, object{"pool": i + 1, "pool_name": p.Name, "size": p.Size, "min_size": p.MinSize, "pg_num": p.pgCount(), "crush_rule": i})
	}
	for _, node := range s.tree() {
		if node.ID < 0 && s.Noout.Has(node.Name) {
			flags[node.Name] = []string{"noout"}
		}
	}
	return object{"fsid": s.FSID, "epoch": s.epoch, "crush_version": s.epoch, "osds": osds, "pools": pools, "crush_node_flags": flags}
}

func osdName(id int) string { return "osd." + strconv.Itoa(id) }

type node struct {
	ID       int    `json:"id"`
	Name     string `json:"name"`
	Children []int  `json:"children,omitempty"`
}

func (s *State) tree() []node {
	nodes := []node{}
	link := func(name string, child int) int {
		i := slices.IndexFunc(nodes, func(n node) bool { return n.ID < 0 && n.Name == name })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, node{ID: -1 - len(nodes), Name: name})
		}
		if !slices.Contains(nodes[i].Children, child) {
			nodes[i].Children = append(nodes[i].Children, child)
		}
		return nodes[i].ID
	}
	for _, id := range s.osdIDs() {
		nodes = append(nodes, node{ID: id, Name: osdName(id)})
		link(s.OSDs[id].Zone, link(s.OSDs[id].Host, id))
	}
	return nodes
}

func (s *State) rules() []object {
	rules := []object{}
	for i, p := range s.Pools {
		rules = append(rules, object{"rule_id": i, "steps": []object{{"op": "take"}, {"op": "chooseleaf_firstn", "num": 0, "type": p.Level}, {"op": "emit"}}})
	}
	return rules
}

func (s *State) pgsOf(osd string) Answer {
	id, err := strconv.Atoi(strings.TrimPrefix(osd, "osd."))
	if o := s.OSDs[id]; err != nil || o == nil || !o.Up {
		answer := encode(object{"pg_ready": !s.NewMgr})
		answer.Stderr, answer.Status = fmt.Sprintf("Error EAGAIN: osd %d is not up", id), notYet
		return answer
	}
	elsewhere := func(one pg) bool { return !slices.Contains(one.Acting, id) }
	return encode(object{"pg_ready": !s.NewMgr, "pg_stats": slices.DeleteFunc(slices.Clone(s.pgs()), elsewhere)})
}

func (s *State) pgStat() object {
	counts, states := map[string]int{}, []object{}
	for _, one := range s.pgs() {
		counts[one.State]++
	}
	for name, count := range counts {
		states = append(states, object{"name": name, "num": count})
	}
	return object{"pg_ready": !s.NewMgr, "pg_summary": object{"num_pg_by_state": states}}
}

func (s *State) flush() (answer Answer) {
	for _, id := range s.osdIDs() {
		if o := s.OSDs[id]; o.Up && !o.Silent {
			answer.Stdout += fmt.Sprintf("\nosd.%d: %d\n", id, s.epoch)
		} else {
			answer.Stderr, answer.Status = "Error ENXIO: problem getting command descriptions from "+osdName(id), noDaemon
		}
	}
	return answer
}

func (s *State) okToStop(ids []string) Answer {
	leaving := func(id int) bool { return slices.Contains(ids, strconv.Itoa(id)) }
	var bad []string
	spared := 0
	for _, one := range s.pgs() {
		switch {
		case !slices.ContainsFunc(one.Acting, leaving):
		case len(slices.DeleteFunc(slices.Clone(one.whole), leaving)) < one.minSize:
			bad = append(bad, one.ID)
		default:
			spared++
		}
	}
	answer := encode(object{"ok_to_stop": len(bad) == 0, "num_ok_pgs": spared, "num_not_ok_pgs": len(bad), "bad_become_inactive": bad})
	if len(bad) > 0 {
		answer.Stderr, answer.Status = "Error EBUSY: unsafe to stop osd(s) at this time", busy
	}
	return answer
}

func (s *State) setGroup(set bool, targets []string) Answer {
	answer := Answer{Stderr: "Error EINVAL: unable to parse osd id or crush node or device class", Status: invalid}
	for _, n := range s.tree() {
		if !slices.Contains(targets, n.Name) {
			continue
		}
		if answer = (Answer{}); set {
			s.Noout.Insert(n.Name)
		} else {
			s.Noout.Delete(n.Name)
		}
	}
	return answer
}
