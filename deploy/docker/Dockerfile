# From the root of the repository:
#   docker build -f deploy/docker/Dockerfile -t coincide:cpu .
#   docker build -f deploy/docker/Dockerfile -t coincide:cuda --build-arg TORCH=cu130 .
# cu130 covers the cards from Turing to Blackwell. Take cu126 for an older card or driver.
# Torch's CUDA wheels carry their own libraries, so both images have the same base, and the host gives the driver.

FROM python:3.11-slim AS build
ARG TORCH=cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/${TORCH}
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/coincide/bin:$PATH
WORKDIR /source
COPY constraints.txt ./
RUN python -m venv /opt/coincide \
    && pip install "$(grep '^torch==' constraints.txt)" --index-url "${TORCH_INDEX}"
COPY pyproject.toml README.md LICENSE ./
COPY coincide coincide
RUN pip install -c constraints.txt ".[all]"

FROM python:3.11-slim
ENV PATH=/opt/coincide/bin:$PATH
RUN useradd --uid 10001 coincide && install -d -o coincide -m 700 /var/lib/coincide
COPY --from=build /opt/coincide /opt/coincide
USER 10001
VOLUME /var/lib/coincide
ENTRYPOINT ["coincide"]
CMD ["run", "/etc/coincide/rig.toml"]
