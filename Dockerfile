# The gateway on the native engine, with the hosted container's main packages and programs.
# docs/container.md says how to run it.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path runtime/cli --root /out

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bc fd-find file fonts-dejavu-core gawk p7zip-full poppler-utils ripgrep sqlite3 unzip zip \
    && ln -s /usr/bin/fdfind /usr/local/bin/fd \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=source=environment/requirements.txt,target=/requirements.txt \
    pip install --no-cache-dir --requirement /requirements.txt
COPY --from=build /out/bin/toolcell /usr/local/bin/

RUN useradd --create-home toolcell && install --directory --owner toolcell /data
USER toolcell
VOLUME /data
ENV TOOLCELL_LISTEN=0.0.0.0:8787 TOOLCELL_STORE=sqlite:/data/gateway.db TOOLCELL_POLICY=hosted
EXPOSE 8787
ENTRYPOINT ["toolcell", "serve", "--engine", "native", "--preload", "pandas"]
