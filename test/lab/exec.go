package lab

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/util/cert"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// kubeletHost is every simulated node's address. The API server reaches it through our socket.
const kubeletHost = "kubelet.invalid"

// runningPod is a pod that can run a command until alive ends.
type runningPod struct {
	pod   *corev1.Pod
	alive context.Context
}

// The API server does not verify a kubelet's certificate unless it is told to.
var kubeletCertificate = sync.OnceValues(func() (tls.Certificate, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(kubeletHost, nil, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
})

// serveKubelet answers one exec on a connection from the API server, and returns when that has ended.
func (k *kubelets) serveKubelet(conn net.Conn) {
	certificate, err := kubeletCertificate()
	if err != nil {
		return
	}
	listener := &oneConnection{conn: tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{certificate}}), done: make(chan struct{})}
	finish := sync.OnceFunc(func() { close(listener.done) })
	routes := http.NewServeMux()
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if k.exec(w, r) {
			finish()
		}
	})
	server := &http.Server{Handler: routes, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateIdle {
			finish()
		}
	}}
	_ = server.Serve(listener) // it ends with the listener's error
}

// exec speaks the kubelet's side of the protocol. It reports whether it took the connection over.
func (k *kubelets) exec(w http.ResponseWriter, r *http.Request) (upgraded bool) {
	found, running := k.podsByName.Load(types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")})
	in, _ := found.(runningPod)
	if !running || k.hooksFor(in.pod).Exec == nil {
		http.Error(w, "container not found", http.StatusNotFound)
		return false
	}
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return false
	}
	type stream struct {
		httpstream.Stream
		replied <-chan struct{}
	}
	const wanted = 3 // standard output, standard error, and the exit status
	arrivals := make(chan stream, wanted)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		arrivals <- stream{s, replied}
		return nil
	})
	if conn == nil {
		return false
	}
	defer conn.Close()
	streams := map[string]io.WriteCloser{}
	for range wanted {
		select {
		case s := <-arrivals:
			<-s.replied
			streams[s.Headers().Get(corev1.StreamType)] = s
		case <-conn.CloseChan():
			return true
		}
	}
	command := r.URL.Query()[corev1.ExecCommandParam]
	code := k.hooksFor(in.pod).Exec(in.alive, in.pod, command, streams[corev1.StreamTypeStdout], streams[corev1.StreamTypeStderr])
	_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(exitStatus(code)) // the caller may have given up
	for _, s := range streams {
		_ = s.Close()
	}
	<-conn.CloseChan()
	return true
}

func exitStatus(code int) metav1.Status {
	if code == 0 {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason,
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}}},
	}
}

// oneConnection is a listener that accepts conn, and fails once done is closed.
type oneConnection struct {
	conn     net.Conn
	accepted bool
	done     chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.done
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
