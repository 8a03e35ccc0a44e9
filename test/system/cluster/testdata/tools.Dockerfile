# Stands in for the pause image. With the host's /usr mounted, it runs the host's programs.
FROM scratch
COPY . /
ENV PATH=/usr/bin
ENTRYPOINT ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 1d & wait"]
