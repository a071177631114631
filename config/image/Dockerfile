# From the repository's root: docker build --file config/image/Dockerfile --tag federation:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN config/image/build --root /image

FROM scratch
COPY --from=build /image /
USER 1001:1001
ENV PATH=/usr/local/bin
# By itself glibc raises these thresholds once it has seen a large object, and each thread then keeps that much memory.
ENV GLIBC_TUNABLES=glibc.malloc.mmap_threshold=262144:glibc.malloc.trim_threshold=524288
CMD ["federation", "--help"]
