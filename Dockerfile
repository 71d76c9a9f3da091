FROM python:3.12-slim-bookworm

# Docker's default confinement refuses bubblewrap, and the roles then use Landlock. See docs/deployment.md.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 mission

# The libraries have a layer of their own, which a change to the source leaves alone.
COPY pyproject.toml constraints.txt /source/
RUN cd /source \
    && python -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
print(*p["dependencies"], *p["optional-dependencies"]["models"], sep="\n")' > requirements.txt \
    && pip install --no-cache-dir --root-user-action ignore --constraint constraints.txt --requirement requirements.txt

COPY . /source
RUN pip install --no-cache-dir --root-user-action ignore --no-deps /source && rm -rf /source

USER mission
WORKDIR /home/mission
CMD ["mission", "--help"]
