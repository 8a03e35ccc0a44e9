package lab

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

const etcdRelease = "v3.5.21"

// releases are the base URLs of the projects' own downloads.
type releases struct{ kubernetes, etcd string }

var officialReleases = releases{
	kubernetes: "https://dl.k8s.io/release",
	etcd:       "https://github.com/etcd-io/etcd/releases/download",
}

// fetch fills prefix/bin from conda-forge, or from the releases if no conda
// client is installed. The prefix appears only when it is complete.
func fetch(ctx context.Context, from releases, version, prefix string) error {
	partial := prefix + ".partial"
	if err := errors.Join(os.RemoveAll(prefix), os.RemoveAll(partial)); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	var err error
	if client := condaClient(); client != "" {
		_, err = Output(exec.CommandContext(ctx, client, "create", "--yes", "--quiet", "--prefix", partial,
			"--override-channels", "--channel", "conda-forge", "etcd", "kubernetes-server="+version, "kubernetes-client="+version))
	} else {
		err = from.download(ctx, version, filepath.Join(partial, "bin"))
	}
	if err != nil {
		return fmt.Errorf("fetching Kubernetes %s: %w", version, err)
	}
	return os.Rename(partial, prefix)
}

func condaClient() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if client, err := exec.LookPath(name); err == nil {
			return client
		}
	}
	return ""
}

func (r releases) download(ctx context.Context, version, bin string) error {
	if runtime.GOOS != "linux" {
		return errors.New("its servers are released for Linux only")
	}
	if err := os.MkdirAll(bin, 0o750); err != nil {
		return err
	}
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"} {
		url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", r.kubernetes, version, runtime.GOARCH, program)
		if err := downloadVerified(ctx, url, url+".sha256", filepath.Join(bin, program)); err != nil {
			return err
		}
	}
	folder, archive := r.etcd+"/"+etcdRelease, filepath.Join(bin, "etcd.tar.gz")
	url := fmt.Sprintf("%s/etcd-%s-linux-%s.tar.gz", folder, etcdRelease, runtime.GOARCH)
	if err := downloadVerified(ctx, url, folder+"/SHA256SUMS", archive); err != nil {
		return err
	}
	defer os.Remove(archive)
	return unpack(archive, filepath.Join(bin, "etcd"))
}

func downloadVerified(ctx context.Context, url, sumsURL, file string) error {
	sums, err := Get(ctx, sumsURL)
	if err != nil {
		return err
	}
	body, err := open(ctx, url)
	if err != nil {
		return err
	}
	defer body.Close()
	hash := sha256.New()
	if err := writeProgram(file, io.TeeReader(body, hash)); err != nil {
		return fmt.Errorf("downloading %s: %w", url, err)
	}
	if got, want := hex.EncodeToString(hash.Sum(nil)), checksumOf(path.Base(url), sums); got != want {
		return fmt.Errorf("%s has the checksum %s, but %s says %q", url, got, sumsURL, want)
	}
	return nil
}

// checksumOf reads the output of sha256sum, or a checksum alone.
func checksumOf(name, sums string) string {
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 1 || len(fields) == 2 && fields[1] == name {
			return fields[0]
		}
	}
	return ""
}

// unpack writes the archive's entry that has the same base name as program.
func unpack(archive, program string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		entry, err := entries.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in its archive: %w", filepath.Base(program), err)
		}
		if entry.Typeflag == tar.TypeReg && path.Base(entry.Name) == filepath.Base(program) {
			return writeProgram(program, entries)
		}
	}
}

func writeProgram(name string, content io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o750)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
