# BASE is any Linux image with a shell and Python 3.10 or later, with its venv module. See docs/in-a-pod.md.
ARG BASE

FROM ${BASE} AS build
# For a mirror, or a folder of wheels. Nothing that is given to this stage reaches the image.
ARG PIP_INDEX_URL=""
ARG PIP_NO_INDEX=""
ARG PIP_FIND_LINKS=""
ARG PIP_CERT=""
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ONLY_BINARY=:all:
WORKDIR /source
COPY . .
RUN python3 -m venv /tools \
    && /tools/bin/pip install --constraint requirements/dev.txt hatchling \
    && /tools/bin/hatchling build --target wheel \
    && python3 -m venv /opt/rbac-repair \
    && /opt/rbac-repair/bin/pip install --constraint requirements/charm.txt dist/*.whl \
    && /opt/rbac-repair/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="rbac-repair" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/rbac-repair /opt/rbac-repair
ENV PATH=/opt/rbac-repair/bin:$PATH
USER 65532:65532
ENTRYPOINT ["rbac-repair"]
CMD ["--help"]
