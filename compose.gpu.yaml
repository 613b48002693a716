# Gives the worker an NVIDIA GPU. Set TORCH_VARIANT in .env too; see docs/deployment.md.
services:
  worker:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
