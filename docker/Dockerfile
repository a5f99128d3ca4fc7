# Build from the repository's root: docker build -f docker/Dockerfile -t transcoder .
#
# Each stage copies only the files that it reads, so a change to the source keeps the large layers.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 transcoder \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home transcoder \
    && install -d -o transcoder -g transcoder -m 700 /data /keys \
    && install -d -o transcoder -g transcoder /opt/transcoder/cache /opt/transcoder/cache/speech \
    && python -m venv /opt/transcoder/venv
ENV PATH=/opt/transcoder/venv/bin:${PATH}

# Later stages are built again only if these lists change, and not for every edit of pyproject.toml.
FROM base AS lists
WORKDIR /lists
COPY pyproject.toml docker/constraints.txt docker/requirements.py ./
# Empty for an image that makes no transcripts.
ARG EXTRAS=speech
RUN python requirements.py "${EXTRAS}" >requirements.txt \
    && grep '^py-rattler==' constraints.txt >rattler.txt

FROM base AS rattler
WORKDIR /source
COPY --from=lists /lists/rattler.txt ./
RUN pip install --no-cache-dir --requirement rattler.txt
COPY src/transcoder/embedded/conda.py src/transcoder/embedded/

# A conda prefix cannot be moved, so the programs are installed at the path that they will keep.
FROM rattler AS programs
COPY src/transcoder/embedded/catalogue.py src/transcoder/embedded/
COPY docker/install_programs.py ./
ARG PROGRAMS="ffmpeg postgres redis-server"
RUN PYTHONPATH=src python install_programs.py /opt/transcoder/programs ${PROGRAMS}

FROM rattler AS console
COPY src/transcoder/console src/transcoder/console
RUN cd src/transcoder/console \
    && python build.py \
    && rm -rf .node node_modules ~/.npm

FROM console AS project
COPY . .
RUN pip install --no-cache-dir --no-deps --root /project .

FROM base
COPY --from=programs /opt/transcoder/programs /opt/transcoder/programs
COPY --from=lists /lists/requirements.txt /lists/constraints.txt /opt/transcoder/
RUN pip install --no-cache-dir --requirement /opt/transcoder/requirements.txt \
        --constraint /opt/transcoder/constraints.txt
COPY docker/entrypoint docker/healthcheck /opt/transcoder/
COPY --from=project /project/opt/transcoder/venv /opt/transcoder/venv

# The programs are root's, and lie outside the cache, so that a volume there does not hide them.
# Without `video`, NVIDIA's runtime mounts neither NVENC's library nor NVDEC's.
ARG AT=/opt/transcoder/programs
ENV PATH=${PATH}:${AT}/ffmpeg/bin:${AT}/postgres/bin:${AT}/redis-server/bin:${AT}/tesseract/bin \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    TRANSCODER_CACHE_DIR=/opt/transcoder/cache \
    TRANSCODER_DATA_DIR=/data \
    TRANSCODER_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000

HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/opt/transcoder/healthcheck"]

# tini reaps what a killed Postgres or FFmpeg leaves behind. With -s it does so as any process ID.
ENTRYPOINT ["tini", "-s", "--", "/opt/transcoder/entrypoint"]
CMD ["serve"]
