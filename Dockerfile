# `make image` compiles the static binary and passes its folder as the context,
# so the build needs no base image and no emulation for another architecture.
FROM scratch
COPY bulkhead /bulkhead
USER 65532:65532
ENTRYPOINT ["/bulkhead"]
