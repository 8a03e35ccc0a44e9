package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	servedKubernetes = "k8s/v1.2.3/bin/linux/" + runtime.GOARCH + "/"
	etcdArchive      = "etcd-" + etcdRelease + "-linux-" + runtime.GOARCH + ".tar.gz"
	servedEtcd       = "etcd/" + etcdRelease + "/"
)

// releaseFiles lays files out as the projects do. Each program's content is its name.
func releaseFiles(t *testing.T) fstest.MapFS {
	files := fstest.MapFS{}
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"} {
		files[servedKubernetes+program] = &fstest.MapFile{Data: []byte(program)}
		files[servedKubernetes+program+".sha256"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%x", sha256.Sum256([]byte(program)))}
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	Must(t, entries.AddFS(fstest.MapFS{
		"release/Documentation/etcd/README": {}, "release/etcd": {Data: []byte("etcd")}, "release/etcdctl": {},
	}))
	Must(t, entries.Close())
	Must(t, zipped.Close())
	files[servedEtcd+etcdArchive] = &fstest.MapFile{Data: archive.Bytes()}
	files[servedEtcd+"SHA256SUMS"] = &fstest.MapFile{
		Data: fmt.Appendf(nil, "%x  etcd-other.zip\n%x  %s\n", sha256.Sum256(nil), sha256.Sum256(archive.Bytes()), etcdArchive),
	}
	return files
}

func serveReleases(t *testing.T, files fstest.MapFS) releases {
	server := httptest.NewServer(http.FileServerFS(files))
	t.Cleanup(server.Close)
	return releases{kubernetes: server.URL + "/k8s", etcd: server.URL + "/etcd"}
}

func TestFetchFromReleases(t *testing.T) {
	t.Setenv("PATH", "")
	prefix := filepath.Join(t.TempDir(), "prefix")
	Must(t, fetch(t.Context(), serveReleases(t, releaseFiles(t)), "1.2.3", prefix))
	if lacks := missing(filepath.Join(prefix, "bin")); len(lacks) > 0 {
		t.Errorf("not installed: %v", lacks)
	}
	for _, program := range programs {
		if content, _ := os.ReadFile(filepath.Join(prefix, "bin", program)); string(content) != program {
			t.Errorf("%s holds %q", program, content)
		}
	}
}

func TestFetchKeepsNothingUnverified(t *testing.T) {
	t.Setenv("PATH", "")
	for name, test := range map[string]struct {
		damage func(fstest.MapFS)
		want   string
	}{
		"changed program":  {func(f fstest.MapFS) { f[servedKubernetes+"kubectl"].Data = []byte("x") }, "kubectl has the checksum"},
		"changed archive":  {func(f fstest.MapFS) { f[servedEtcd+etcdArchive].Data[20]++ }, "tar.gz has the checksum"},
		"unlisted archive": {func(f fstest.MapFS) { f[servedEtcd+"SHA256SUMS"].Data = nil }, `SHA256SUMS says ""`},
		"no checksum":      {func(f fstest.MapFS) { delete(f, servedKubernetes+"kubelet.sha256") }, "404"},
	} {
		t.Run(name, func(t *testing.T) {
			files, cache := releaseFiles(t), t.TempDir()
			test.damage(files)
			err := fetch(t.Context(), serveReleases(t, files), "1.2.3", filepath.Join(cache, "prefix"))
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
			if left, _ := os.ReadDir(cache); len(left) > 0 {
				t.Errorf("left in the cache: %v", left)
			}
		})
	}
}

func TestFetchPrefersConda(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	Must(t, writeProgram(filepath.Join(dir, "mamba"), strings.NewReader("#!/bin/sh\necho \"no such package\" >&2; exit 1\n")))
	err := fetch(t.Context(), serveReleases(t, releaseFiles(t)), "1.2.3", filepath.Join(dir, "prefix"))
	if err == nil || !strings.Contains(err.Error(), "kubernetes-server=1.2.3") || !strings.Contains(err.Error(), "no such package") {
		t.Errorf("got %v, want mamba's command and its complaint", err)
	}
}
