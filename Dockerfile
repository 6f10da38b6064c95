ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
# Faust publishes no wheel for arm64. With no compiler at hand, its source builds as pure Python.
RUN --mount=type=cache,target=/root/.cache/pip \
    pip wheel --no-deps --constraint constraints.txt --wheel-dir /wheels faust-streaming \
    && python -m venv --without-pip /opt/comove \
    && pip --python /opt/comove/bin/python install --only-binary :all: --find-links /wheels \
        --constraint constraints.txt ".[registry]"
RUN /opt/comove/bin/python -m comove_cli.precompile /opt/comove/kernels

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home comove
COPY --from=build /opt/comove /opt/comove
COPY cli/comove_cli/demo.toml /etc/comove/pipeline.toml
ENV COMOVE_KERNELS=/opt/comove/kernels
# For a kernel that is not among those. /tmp is all that a container may write to.
ENV NUMBA_CACHE_DIR=/tmp/kernels
ENV PATH=/opt/comove/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001
ENTRYPOINT ["comove"]
CMD ["--help"]
