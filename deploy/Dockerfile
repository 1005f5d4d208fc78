# From the repository's root: docker build -f deploy/Dockerfile -t scrubjay .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
RUN python -m venv /opt/scrubjay \
    && /opt/scrubjay/bin/pip install --no-cache-dir -c requirements.lock '.[postgres,channels,otel,azure,bedrock,vertex]'

FROM python:3.12-slim
COPY --from=build /opt/scrubjay /opt/scrubjay
RUN useradd --uid 10001 --create-home --home-dir /data scrubjay
ENV PATH=/opt/scrubjay/bin:$PATH SCRUBJAY_HOME=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8283
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8283/v1/ready')"]
ENTRYPOINT ["scrubjay"]
# Listening beyond loopback needs SCRUBJAY_API_KEY.
CMD ["serve", "--host", "0.0.0.0"]
