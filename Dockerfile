FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY migrations migrations
COPY services services
RUN python -m venv --without-pip /opt/placelog
# As constraints, the lock pins what placelog needs without adding the development tools that it also lists.
RUN python -m pip --python /opt/placelog/bin/python install --only-binary :all: --constraint requirements.lock .

FROM python:3.11-slim
COPY --from=build /opt/placelog /opt/placelog
RUN useradd --uid 65532 --user-group --no-create-home --home-dir /tmp placelog && install -d -o 65532 -g 65532 /data
ENV PATH=/opt/placelog/bin:$PATH PYTHONUNBUFFERED=1 PLACELOG_DATA_DIR=/data HOME=/tmp
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["placelog"]
CMD ["--help"]
