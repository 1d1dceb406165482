# afk with git, bubblewrap and the pinned agent. docs/self-hosted.md says how to run it.

FROM docker.io/library/golang:1.27-bookworm AS afk
WORKDIR /src
COPY . .
ARG VERSION=dev
RUN bash -c '. action/source.sh && compile_afk go "$(get_platform)" "$VERSION" /usr/local/bin/afk'

# afk pins the agents' versions and hashes. npm only downloads them, and is not in the final image.
FROM docker.io/library/node:26-bookworm-slim AS agents
COPY --from=afk /usr/local/bin/afk /usr/local/bin/
ARG AGENTS=claude
RUN XDG_CACHE_HOME=/agents afk install-agent $AGENTS

FROM docker.io/library/debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates git git-lfs make tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1001 afk \
 && install -d -o afk -g afk /home/afk/.cache
COPY --from=agents --chown=1001:1001 /agents/afk /home/afk/.cache/afk
COPY --from=afk /usr/local/bin/afk /usr/local/bin/
ENV XDG_CACHE_HOME=/home/afk/.cache
USER 1001:1001
WORKDIR /home/afk
ENTRYPOINT ["tini", "--", "afk"]
CMD ["run"]
