FROM python:3.11.13-slim-bookworm AS build
RUN python -m venv /opt/daozhang
WORKDIR /source
COPY . .
RUN /opt/daozhang/bin/pip install --no-cache-dir -c constraints.txt '.[postgres,mysql]'

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/daozhang /opt/daozhang
RUN useradd --uid 1000 --create-home daozhang && install -d -o daozhang /etc/daozhang
ENV PATH=/opt/daozhang/bin:$PATH PYTHONUNBUFFERED=1
USER daozhang
WORKDIR /etc/daozhang
EXPOSE 8000
ENTRYPOINT ["daozhang"]
CMD ["serve", "--host", "0.0.0.0"]
