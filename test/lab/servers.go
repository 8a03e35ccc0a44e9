package lab

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// servers are the control plane processes of this program that should be running.
// The list is global because a wait knows only its TB, and not its lab.
var servers serverList

type serverList struct {
	mu        sync.Mutex
	processes []*Process
}

func (s *serverList) add(p *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, p)
}

// kill ends a server on purpose, which fails no wait.
func (s *serverList) kill(p *Process) {
	s.mu.Lock()
	s.processes = slices.DeleteFunc(s.processes, func(other *Process) bool { return other == p })
	s.mu.Unlock()
	p.Kill()
}

// died returns an error with the log of a server that has ended by itself, or nil.
func (s *serverList) died() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		if p.Exited() {
			return p.exitError()
		}
	}
	return nil
}

// logs gives the end of each server's log, for a wait that has timed out.
func (s *serverList) logs() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text strings.Builder
	for _, p := range s.processes {
		fmt.Fprintf(&text, "\nthe end of %s:\n%s", p.logFile, p.tail(10))
	}
	return text.String()
}
