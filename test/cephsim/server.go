package cephsim

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// The script costs a millisecond, where a Go program that links client-go takes fifty.
const script = `#!/usr/bin/env bash
exec 3<>/dev/tcp/127.0.0.1/%d
printf '%%s %%s\n' "$BULKHEAD_CEPH_NAMESPACE" "$*" >&3
read -r status complaint <&3
printf '%%s\n' "$complaint" >&2
cat <&3
exit "$status"
`

// Server gives each namespace its own cluster behind one --ceph-command.
type Server struct {
	// Command is the program's path.
	Command string

	listener net.Listener
	clusters sync.Map
}

// Serve listens on loopback, and writes the program into dir.
func Serve(dir string) (*Server, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	s := &Server{Command: filepath.Join(dir, "ceph"), listener: listener}
	if err := os.WriteFile(s.Command, fmt.Appendf(nil, script, listener.Addr().(*net.TCPAddr).Port), 0o700); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.answer(conn)
		}
	}()
	return s, nil
}

// Close stops listening.
func (s *Server) Close() error { return s.listener.Close() }

// Cluster returns a namespace's cluster, which it makes on first use.
func (s *Server) Cluster(namespace string) *Cluster {
	cluster, _ := s.clusters.LoadOrStore(namespace, New())
	return cluster.(*Cluster)
}

func (s *Server) answer(conn net.Conn) {
	defer conn.Close()
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return
	}
	namespace, args, _ := strings.Cut(line, " ")
	// An error on the connection means that the caller has given up.
	if answer := s.Cluster(namespace).Run(strings.Fields(args)); answer.Hang {
		_, _ = io.Copy(io.Discard, conn)
	} else {
		_, _ = fmt.Fprintf(conn, "%d %s\n%s", answer.Status, answer.Stderr, answer.Stdout)
	}
}
