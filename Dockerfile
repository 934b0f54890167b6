# Any Debian-like base with Python 3.11 or later, and its venv module, will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# Dependencies come first, so that a change to the code does not install them again.
COPY requirements.txt ./
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install -r requirements.txt
COPY pyproject.toml README.md ./
COPY clients/python/src clients/python/src
COPY markov_bandit markov_bandit
COPY migrations migrations
COPY service service
RUN /opt/venv/bin/pip install --no-deps . && /opt/venv/bin/pip check

FROM ${BASE_IMAGE}
RUN groupadd --gid 10001 bandit \
    && useradd --uid 10001 --gid bandit --home-dir /data --no-create-home bandit \
    && install --directory --owner bandit --group bandit /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
USER 10001:10001
# Without BANDIT_DATABASE_URL, the SQLite file is made in the working directory.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python3", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000, 4); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["markov-bandit"]
CMD ["serve", "--host", "0.0.0.0"]
