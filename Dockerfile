FROM python:3.12-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 mission

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[models]' && rm -rf /source

USER mission
WORKDIR /home/mission
CMD ["mission", "--help"]
