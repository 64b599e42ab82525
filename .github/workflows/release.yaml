name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: names
        name: Check that the tag is the package's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  binary:
    needs: [ci, names]
    strategy:
      matrix:
        # The oldest Ubuntu that GitHub supports: the binaries need its glibc, 2.39, or a later one.
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64}
          - {runner: macos-latest, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: nodegate-${{ needs.names.outputs.version }}-${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --release --locked
          target/release/nodegate --version
          mkdir "$NAME"
          cp -R target/release/nodegate LICENSE README.md config deploy docs "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: "*.tar.gz"
          if-no-files-found: error

  image:
    needs: [ci, names]
    strategy:
      matrix:
        # Each on its own processor: under emulation the AWS SDK takes hours to compile.
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.registry }}/nodegate:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" --version
      - env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [names, binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.names.outputs.version }}
      REGISTRY: ${{ needs.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the image, the chart and the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"

          image=$REGISTRY/nodegate:$VERSION
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"

          sed -i "s|ghcr.io/OWNER|$REGISTRY|" deploy/helm/nodegate/values.yaml
          helm package deploy/helm/nodegate --version "$VERSION" --app-version "$VERSION" -d dist
          helm push "dist/nodegate-$VERSION.tgz" "oci://$REGISTRY/charts"

          cd dist
          sha256sum -- *gz >SHA256SUMS
          options=(--repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes)
          if [[ $VERSION == *-* ]]; then options+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${options[@]}" ./*
