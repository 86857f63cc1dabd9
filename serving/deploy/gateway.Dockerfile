# `ssgn serve`, which runs the OCR for `:answer` requests. The build context is the repository root.
FROM python:3.14-slim

COPY pyproject.toml README.md LICENSE /source/
COPY configs /source/configs
COPY data_tfrecord /source/data_tfrecord
COPY serving /source/serving
COPY ssgn_tf /source/ssgn_tf
RUN pip install --no-cache-dir "/source[photos]" && rm -rf /source

# A model that uses objects downloads the detector into the home directory on its first request.
RUN useradd --uid 10001 --create-home ssgn
USER 10001
EXPOSE 8500 8501

# Pass the model as the argument: grpc://host:port/name, or the mounted base path of an export.
ENTRYPOINT ["ssgn", "serve", "--host=0.0.0.0", "--port=8500", "--rest-port=8501"]
