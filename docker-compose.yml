x-image: &image
  build: .
  image: propensity
  read_only: true

services:
  api:
    <<: *image
    ports:
      - 127.0.0.1:8000:8000
    environment:
      PROPENSITY_ARTIFACTS: /artifacts
      PROPENSITY_API_KEYS: ${PROPENSITY_API_KEYS:?set it to a long secret, since a container needs a key}
    volumes:
      - artifacts:/artifacts:ro
      - /tmp
    restart: unless-stopped

  # One-off: docker compose run --rm train train bank synthetic_bank.csv
  train:
    <<: *image
    profiles: [train]
    working_dir: /data
    command: [train, bank, synthetic_bank.csv]
    environment:
      PROPENSITY_ARTIFACTS: /artifacts
    volumes:
      - artifacts:/artifacts
      - ${PROPENSITY_DATA:-./examples}:/data:ro
      - /tmp
    healthcheck:
      disable: true

volumes:
  artifacts:
