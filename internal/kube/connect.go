package kube

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const reachTimeout = 10 * time.Second

// Target names the cluster to talk to, as kubectl does.
type Target struct {
	Kubeconfig string
	Context    string
}

// AddFlags declares --kubeconfig and --context.
func (t *Target) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&t.Kubeconfig, "kubeconfig", "", "kubeconfig `file`; else $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount")
	flags.StringVar(&t.Context, "context", "", "kubeconfig context `name`; else the current one")
}

// Loader reads the kubeconfig, and falls back to the pod's ServiceAccount.
func (t Target) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = t.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: t.Context})
}

// Config returns the client configuration for the target.
func (t Target) Config() (*rest.Config, error) {
	config, err := t.Loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod with a ServiceAccount token")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w; check --kubeconfig and --context", err)
	}
	return config, nil
}

// InCluster tells whether config came from the pod's ServiceAccount.
func InCluster(config *rest.Config) bool {
	own, err := rest.InClusterConfig()
	return err == nil && own.Host == config.Host
}

// Connect makes clients, and proves that the server answers.
func Connect(ctx context.Context, config *rest.Config) (Clients, error) {
	clients, err := NewClients(config)
	if err != nil {
		return clients, err
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	if err := clients.Core.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return clients, fmt.Errorf("cannot reach the API server at %s: %w; check that it is up, and --kubeconfig and --context", config.Host, err)
	}
	return clients, nil
}
