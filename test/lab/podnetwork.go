package lab

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
)

// The pod proxy refuses loopback addresses. So pods get addresses from a range
// that is reserved for tests, and the API server is told to reach the cluster's
// network through a socket of ours. Nothing ever dials those addresses.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: pods.sock}}}
`

// podIP returns the nth address of 198.18.0.0/15.
func podIP(n uint32) string {
	return netip.AddrFrom4([4]byte{198, 18 + byte(n>>16&1), byte(n >> 8), byte(n)}).String()
}

func (l *Lab) servePodNetwork(t TB) {
	t.Helper()
	listener, err := net.Listen("unix", filepath.Join(l.Dir, "pods.sock"))
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.kubelets.serveTunnel(conn)
		}
	}()
}

// serveTunnel answers a CONNECT to a pod or a kubelet, and then one request in its place.
func (k *kubelets) serveTunnel(conn net.Conn) {
	defer conn.Close()
	reader := bufio.NewReader(conn)
	connect, err := http.ReadRequest(reader)
	if err != nil {
		return
	}
	if connect.URL.Hostname() == kubeletHost {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		k.serveKubelet(conn)
		return
	}
	found, _ := k.podsByIP.Load(connect.URL.Hostname())
	pod, running := found.(*corev1.Pod)
	var hooks PodHooks
	if running {
		hooks = k.hooksFor(pod)
	}
	if hooks.HTTP == nil {
		_, _ = io.WriteString(conn, "HTTP/1.1 502 connection refused\r\n\r\n")
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	request, err := http.ReadRequest(reader)
	if err != nil {
		return
	}
	request.Host = connect.URL.Host
	recorder := httptest.NewRecorder()
	hooks.HTTP(pod, recorder, request)
	response := recorder.Result()
	defer response.Body.Close()
	response.Close = true
	_ = response.Write(conn) // the caller may have given up
}
