package lab

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Proxy returns a kubeconfig for the controller that leads through serve, on
// loopback. serve passes a request on to the API server by calling forward.
func (l *Lab) Proxy(t TB, serve func(w http.ResponseWriter, r *http.Request, forward http.Handler)) (kubeconfig string) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", l.KubeconfigFor(t, SystemNamespace, ServiceAccount))
	Must(t, err)
	host, err := url.Parse(config.Host)
	Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(host)
	forward.ErrorLog = log.New(io.Discard, "", 0) // each watch ends in an error
	forward.Transport, err = rest.TransportFor(config)
	Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, forward) }))
	t.Cleanup(server.Close)

	folder, err := os.MkdirTemp(l.Dir, "proxy")
	Must(t, err)
	kubeconfig = filepath.Join(folder, "kubeconfig")
	text := "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]}"
	Must(t, os.WriteFile(kubeconfig, []byte(text), 0o600))
	return kubeconfig
}
