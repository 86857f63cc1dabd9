# Stock TF-Serving with the configs in this directory. Mount an export's base path at /models/ssgn.
FROM tensorflow/serving:2.21.0

# The server installs no signal handlers, so it would ignore SIGTERM as PID 1. tini runs it as a child.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/*
COPY models.config monitoring.config /etc/serving/
USER 65534:65534
EXPOSE 8500 8501

# Batching stays disabled. With `pad_variable_length_inputs`, one request with an empty list aborts the
# server, and without it, merged requests with different word counts fail. The thread limits bound the
# number of requests in memory instead.
# By default, a failed load is retried for five minutes, during which a valid version cannot load.
ENTRYPOINT ["tini", "--", "tensorflow_model_server", \
    "--port=8500", \
    "--rest_api_port=8501", \
    "--model_config_file=/etc/serving/models.config", \
    "--monitoring_config_file=/etc/serving/monitoring.config", \
    "--grpc_max_threads=16", \
    "--rest_api_num_threads=8", \
    "--max_num_load_retries=0"]
