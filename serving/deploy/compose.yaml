# MODEL=/absolute/base/path docker compose up --build
# Neither service authenticates its clients, so the ports are published on loopback only.
services:
  ssgn:
    build: .
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      - "${MODEL:?set MODEL to the base path of an export}:/models/ssgn:ro"
    cap_drop: [ALL]
    restart: unless-stopped

  # Serves POST /v1/models/ssgn:answer on port 8502: it runs the OCR, and calls the model in `ssgn`.
  ssgn-gateway:
    build:
      context: ../..
      dockerfile: serving/deploy/gateway.Dockerfile
    command: ["grpc://ssgn:8500/ssgn"]
    depends_on: [ssgn]
    ports:
      - "127.0.0.1:8502:8501"
    stop_grace_period: 65s
    cap_drop: [ALL]
    restart: unless-stopped
