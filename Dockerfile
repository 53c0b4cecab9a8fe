FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN counts=$(scripts/pgo) && cargo rustc --profile dist --locked --bin modalgate -- -Cprofile-use="$counts"

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates ffmpeg libheif-examples \
        libheif-plugin-dav1d libheif-plugin-libde265 tesseract-ocr tini \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 /data
COPY --from=build /src/target/dist/modalgate /usr/local/bin/

# For downloaded models, a SQLite store and compiled policies.
WORKDIR /data
VOLUME /data
USER 65532:65532
ENV HF_HOME=/data/models MODALGATE_DATA=/data MODALGATE_LOG_FORMAT=json
EXPOSE 8080
# A decoder that is stopped may leave a process of its own behind, which tini collects.
ENTRYPOINT ["tini", "--", "modalgate"]
CMD ["serve", "--listen=0.0.0.0:8080"]
