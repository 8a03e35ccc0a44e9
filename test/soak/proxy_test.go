//go:build soak

package soak_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"bulkhead.dev/bulkhead/test/lab"
)

// proxy stands on loopback between the controllers and the lab's API server.
// It passes on their credentials and has none of its own.
type proxy struct {
	kubeconfig string
	server     *httptest.Server
	upstream   *httputil.ReverseProxy
	tally      *tally

	// flaky makes some requests fail.
	flaky atomic.Bool
	// trap, once, takes the next update of a budget.
	trap atomic.Pointer[trap]

	mu     sync.Mutex
	random *rand.Rand
	// epoch ends all open watches when it is cancelled.
	epoch        context.Context
	endEpoch     context.CancelFunc
	expiredUntil time.Time
}

// trap decides when a request goes on to the API server. Its reply is lost.
type trap func(forward func() (code int))

func newProxy(t *testing.T, l *lab.Lab, tally *tally, seed uint64) *proxy {
	target, err := url.Parse(l.Config.Host)
	lab.Must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(l.Config))
	lab.Must(t, err)
	silent := log.New(io.Discard, "", 0)
	p := &proxy{tally: tally, random: rand.New(rand.NewPCG(seed, 1))}
	p.epoch, p.endEpoch = context.WithCancel(context.Background())
	p.upstream = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: silent,
		ModifyResponse: func(response *http.Response) error {
			if isWatch(response.Request) {
				response.Body = endsCleanly{response.Body}
			}
			return nil
		},
	}
	p.server = httptest.NewUnstartedServer(p)
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, silent
	p.server.StartTLS()
	t.Cleanup(p.server.Close)

	p.kubeconfig = l.KubeconfigFor(t, lab.SystemNamespace, lab.ServiceAccount)
	config, err := clientcmd.LoadFromFile(p.kubeconfig)
	lab.Must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = p.server.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	}
	lab.Must(t, clientcmd.WriteToFile(*config, p.kubeconfig))
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isBudgetUpdate := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/poddisruptionbudgets/")
	if isBudgetUpdate {
		if trap := p.trap.Swap(nil); trap != nil {
			(*trap)(p.hold(r))
			panic(http.ErrAbortHandler)
		}
	}
	fault := p.roll()
	if isBudgetUpdate && p.flaky.Load() && p.tally.count(lostBudgetReply) == 0 {
		fault = lostReply // too rare to leave to chance
	}
	switch {
	case fault == tooManyRequests:
		p.tally.add(fault)
		w.Header().Set("Retry-After", "1")
		refuse(w, apierrors.NewTooManyRequests("injected", 1))
	case fault == serverError:
		p.tally.add(fault)
		refuse(w, apierrors.NewInternalError(errInjected))
	case fault == lostReply && r.Method != http.MethodGet:
		if code := p.hold(r)(); code < http.StatusMultipleChoices {
			p.tally.add(fault)
			if isBudgetUpdate {
				p.tally.add(lostBudgetReply)
			}
		}
		panic(http.ErrAbortHandler)
	case isWatch(r):
		p.watch(w, r)
	default:
		p.upstream.ServeHTTP(w, r)
	}
}

var errInjected = errors.New("injected")

// roll picks a request's fault, or none.
func (p *proxy) roll() fault {
	if !p.flaky.Load() {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch perMille := p.random.IntN(1000); {
	case perMille < 10:
		return tooManyRequests
	case perMille < 15:
		return serverError
	case perMille < 35:
		return lostReply
	}
	return ""
}

// hold reads a request, so that it can reach the API server whatever becomes of its sender.
func (p *proxy) hold(r *http.Request) (forward func() (code int)) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	// Unlike the sender's context, this one tells the reverse proxy of no server that it could abort.
	held := r.Clone(context.Background())
	held.Body = io.NopCloser(bytes.NewReader(body))
	return func() int {
		reply := httptest.NewRecorder()
		p.upstream.ServeHTTP(reply, held)
		return reply.Code
	}
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // the client may have gone
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

// expireWatches ends every watch, and for a moment answers 410 to those that try to resume.
func (p *proxy) expireWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endEpoch()
	p.epoch, p.endEpoch = context.WithCancel(context.Background())
	p.expiredUntil = time.Now().Add(time.Second)
}

func (p *proxy) watch(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	epoch, expired := p.epoch, time.Now().Before(p.expiredUntil)
	p.mu.Unlock()
	if expired && !r.URL.Query().Has("sendInitialEvents") {
		p.tally.add(expiredWatch)
		refuse(w, apierrors.NewResourceExpired("too old resource version"))
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(epoch, cancel)()
	p.upstream.ServeHTTP(w, r.WithContext(ctx))
}

// endsCleanly makes a watch that is cut look like one that the server has ended.
type endsCleanly struct{ io.ReadCloser }

func (e endsCleanly) Read(buffer []byte) (int, error) {
	n, err := e.ReadCloser.Read(buffer)
	if err != nil {
		err = io.EOF
	}
	return n, err
}
