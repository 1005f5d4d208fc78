# Scrubjay with two workers, on PostgreSQL. Put the three required values in deploy/.env, then: docker compose up -d
name: scrubjay

services:
  scrubjay:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --workers, "2", --db, "postgresql://scrubjay@postgres/scrubjay"]
    environment:
      SCRUBJAY_API_KEY: ${SCRUBJAY_API_KEY:?the admin key}
      SCRUBJAY_SECRET_KEY: ${SCRUBJAY_SECRET_KEY:?encrypts stored secrets}
      PGPASSWORD: ${POSTGRES_PASSWORD:?the password of the database}
      SCRUBJAY_LOG_FORMAT: json
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      GEMINI_API_KEY:
      OPENROUTER_API_KEY:
      GROQ_API_KEY:
      MISTRAL_API_KEY:
      DEEPSEEK_API_KEY:
      XAI_API_KEY:
      MOONSHOT_API_KEY:
      AZURE_OPENAI_API_KEY:
      AZURE_OPENAI_ENDPOINT:
      AWS_BEARER_TOKEN_BEDROCK:
      AWS_REGION:
    ports:
      - 127.0.0.1:8283:8283 # put a proxy that speaks TLS in front
    volumes:
      - home:/data
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    restart: unless-stopped
    stop_grace_period: 45s

  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: scrubjay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?the password of the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, scrubjay]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  home:
  postgres:
