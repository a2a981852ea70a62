# Any image with Python 3.11 or newer as python3, and its venv module. The default serves amd64 and arm64.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
WORKDIR /src
# pip and the build backend stay in an environment of their own, which the image leaves behind.
COPY deploy/locks/ locks/
RUN python3 -m venv /opt/tools \
    && /opt/tools/bin/pip install --require-hashes --only-binary :all: -r locks/build.txt \
    && python3 -m venv --without-pip /opt/berth \
    && /opt/tools/bin/pip --python /opt/berth install --require-hashes --only-binary :all: -r locks/run.txt
COPY pyproject.toml README.md ./
COPY scheduler scheduler
COPY plugins plugins
RUN /opt/tools/bin/pip wheel --no-index --no-deps --no-build-isolation --wheel-dir dist . \
    && /opt/tools/bin/pip --python /opt/berth install --no-index dist/*.whl

FROM ${BASE_IMAGE}
COPY --from=build /opt/berth /opt/berth
# NumPy's BLAS would start a thread for each of the node's cores, and Berth uses none of them.
ENV PATH=/opt/berth/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 10351
ENTRYPOINT ["berth"]
CMD ["run", "--http-address=:10351"]
