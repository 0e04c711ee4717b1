# From the root of the checkout: docker build --file deploy/Dockerfile --tag autobid .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY autobid /source/autobid
COPY simulator /source/simulator
RUN python -m venv /opt/autobid && /opt/autobid/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/autobid /opt/autobid
RUN useradd --uid 10001 --create-home --home-dir /var/lib/autobid autobid
ENV PATH=/opt/autobid/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /var/lib/autobid
EXPOSE 8700
ENTRYPOINT ["autobid"]
CMD ["run"]
