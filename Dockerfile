FROM python:3.12-slim-bookworm AS build

# Which build of PyTorch: cpu, or a CUDA one such as cu130.
ARG TORCH_VARIANT=cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/heatmap/bin:$PATH
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/heatmap \
 && pip install --no-deps --index-url "https://download.pytorch.org/whl/$TORCH_VARIANT" -c constraints.txt torch
COPY . .
RUN pip install -c constraints.txt ".[postgres]"


FROM python:3.12-slim-bookworm

# Link previews fall back on these fonts for letters that the site's own lack, and join Arabic with FriBidi.
# On CUDA, torch runs some products through Triton, which compiles a C launcher at the first call.
ARG TORCH_VARIANT=cpu
RUN apt-get update \
 && apt-get install -y --no-install-recommends fonts-dejavu-core fonts-noto-cjk fonts-noto-color-emoji \
    libfribidi0 $([ "$TORCH_VARIANT" = cpu ] || echo gcc libc6-dev) \
 && rm -rf /var/lib/apt/lists
RUN useradd --uid 10001 --create-home heatmap && install -d -o heatmap /data /models
COPY --from=build /opt/heatmap /opt/heatmap
ENV PATH=/opt/heatmap/bin:$PATH PYTHONUNBUFFERED=1 HEATMAP_DATA_DIR=/data HF_HOME=/models
USER 10001
WORKDIR /home/heatmap

# Aliases to put in the image, such as "gpt2", so that it starts with no network. The throwaway data
# directory keeps the secret key that is generated on the way out of the image.
ARG BAKE_MODELS=""
RUN for alias in $BAKE_MODELS; do HEATMAP_DATA_DIR=/tmp/bake heatmap download "$alias" || exit 1; done \
 && rm -rf /tmp/bake

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=8)"]
CMD ["heatmap", "serve", "--host", "0.0.0.0", "--port", "8000"]
