# Builds the wheels, the archives and the image. On a tag such as v0.1.0, it also makes a release of them.
# Started by hand on a branch, it publishes nothing, and leaves the files as the run's artifacts.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.cargo.outputs.version }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check the tag against Cargo.toml
        id: cargo
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["package"]["version"])')
          if [[ $GITHUB_REF_TYPE == tag && $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version."
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"

  binary:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        # Each is built on its own kind of machine, so that the C code needs no cross-compiler and the wheel can be run.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build an instrumented binary
        uses: PyO3/maturin-action@e83996d129638aa358a18fbd1dfb82f0b0fb5d3b # v1.51.0
        with:
          target: ${{ matrix.target }}
          args: --profile dist --locked --out instrumented -- -Cprofile-generate
          rust-toolchain: "1.95"
          # As in tests/requirements.txt.
          maturin-version: v1.17.1
          # On Linux, this builds in a container with glibc 2.28, so that older systems than the runner can run the result.
          manylinux: "2_28"
      - name: Profile it on the benchmark's traffic
        env:
          RUSTUP_TOOLCHAIN: "1.95"
          CARGO_TARGET_DIR: pgo
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
          unzip -j instrumented/*.whl '*.data/scripts/modalgate' -d pgo
          scripts/pgo pgo/modalgate
      - name: Build the wheel with that profile
        uses: PyO3/maturin-action@e83996d129638aa358a18fbd1dfb82f0b0fb5d3b # v1.51.0
        with:
          target: ${{ matrix.target }}
          args: --profile dist --locked --out dist -- -Cprofile-use=${{ github.workspace }}/pgo/modalgate.profdata
          rust-toolchain: "1.95"
          maturin-version: v1.17.1
          manylinux: "2_28"
      - run: scripts/test-wheel dist/*.whl
      - name: Make an archive of the binary that was tested
        env:
          NAME: modalgate-${{ needs.version.outputs.version }}-${{ matrix.target }}
          # Keeps macOS's tar from adding files of extended attributes.
          COPYFILE_DISABLE: "1"
        run: |
          unzip -j dist/*.whl '*.data/scripts/modalgate' -d "$NAME"
          cp README.md LICENSE "$NAME"
          "$NAME/modalgate" --version
          tar -czf "dist/$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: release-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  image:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        # Compiling under emulation would take hours.
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build and start the image
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          docker build --tag "modalgate:$ARCH" .
          docker run --rm "modalgate:$ARCH" --version
          docker save --output "$ARCH.tar" "modalgate:$ARCH"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: image-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar
          if-no-files-found: error

  multi-architecture-image:
    # Nothing is pushed unless the binaries passed too.
    needs: [version, binary, image]
    runs-on: ubuntu-24.04
    permissions: {}
    env:
      VERSION: ${{ needs.version.outputs.version }}
      PUSH: ${{ github.ref_type == 'tag' && vars.IMAGE_NAME != '' }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: image-*
          merge-multiple: true
      - name: Join the architectures
        run: |
          command -v buildah || { sudo apt-get update && sudo apt-get install --yes buildah; }
          buildah manifest create modalgate
          buildah manifest add modalgate docker-archive:amd64.tar
          buildah manifest add modalgate docker-archive:arm64.tar
      - name: Push the image
        if: env.PUSH == 'true'
        env:
          IMAGE_NAME: ${{ vars.IMAGE_NAME }}
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          buildah login --username "$REGISTRY_USERNAME" --password-stdin "${IMAGE_NAME%%/*}" <<<"$REGISTRY_PASSWORD"
          buildah manifest push --all --format oci modalgate "docker://$IMAGE_NAME:$VERSION"
      - name: Write the image as an OCI archive
        if: env.PUSH != 'true'
        run: buildah manifest push --all --format oci modalgate "oci-archive:modalgate-$VERSION-image.tar:modalgate:$VERSION"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: env.PUSH != 'true'
        with:
          name: release-image
          path: modalgate-*-image.tar
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [binary, multi-architecture-image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: release-*
          merge-multiple: true
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum modalgate-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            --prerelease="${{ contains(github.ref_name, '-') }}" modalgate-* SHA256SUMS
