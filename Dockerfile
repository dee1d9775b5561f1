FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/wardian && /opt/wardian/bin/pip install --no-cache-dir '.[cluster,documents,otel]'

FROM python:3.13-slim
COPY --from=build /opt/wardian /opt/wardian
RUN useradd --create-home --uid 1000 wardian
USER 1000
WORKDIR /home/wardian
ENV PATH=/opt/wardian/bin:$PATH WARDIAN_HOST=0.0.0.0
EXPOSE 3000
ENTRYPOINT ["wardian"]
CMD ["serve"]
