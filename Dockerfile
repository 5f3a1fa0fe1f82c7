FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/shipworthy \
    && /opt/shipworthy/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/shipworthy /opt/shipworthy
RUN useradd --create-home --uid 10001 shipworthy && install -d -o shipworthy -m 0700 /data
USER shipworthy
# The home must be empty for a restore, so it is a folder beside the cache of downloaded programs.
ENV PATH=/opt/shipworthy/bin:$PATH \
    SHIPWORTHY_HOME=/data/home \
    SHIPWORTHY_CACHE_DIR=/data/cache \
    SHIPWORTHY_LOG_OUTPUT=stderr
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["shipworthy"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
