# Build from the repository's root: docker build -f docker/Dockerfile -t transcoder .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY . .
# Empty for an image that makes no transcripts, and is about 450 MB smaller.
ARG EXTRAS=speech
RUN python -m venv /opt/transcoder/venv \
    && /opt/transcoder/venv/bin/pip install --no-cache-dir --constraint docker/constraints.txt \
        ".${EXTRAS:+[$EXTRAS]}"
# A conda prefix cannot be moved, so the programs are installed at the path that they will keep.
ARG PROGRAMS="ffmpeg postgres redis-server"
RUN /opt/transcoder/venv/bin/python docker/install_programs.py /opt/transcoder/cache ${PROGRAMS} \
    && mkdir -p /opt/transcoder/cache/speech

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 transcoder \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home transcoder \
    && install -d -o transcoder -g transcoder -m 700 /data /keys
COPY --from=build /opt/transcoder/venv /opt/transcoder/venv
# Writable, so that a program left out of PROGRAMS can still be fetched on first use.
COPY --from=build --chown=10001:10001 /opt/transcoder/cache /opt/transcoder/cache
COPY docker/entrypoint /opt/transcoder/entrypoint

ENV PATH=/opt/transcoder/venv/bin:${PATH} \
    TRANSCODER_CACHE_DIR=/opt/transcoder/cache \
    TRANSCODER_DATA_DIR=/data \
    TRANSCODER_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000

# A worker passes this check when it runs with --health-port 8000.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]

# tini reaps what a killed Postgres or FFmpeg leaves behind.
ENTRYPOINT ["tini", "--", "/opt/transcoder/entrypoint"]
CMD ["serve"]
